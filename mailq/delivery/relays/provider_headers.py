"""The headers by which a provider takes a mail's tags, and its job's id, over SMTP."""

from __future__ import annotations

import re

from msgspec.structs import replace

from mailq.drivers.http import driver_class
from mailq.message.model import Message


def with_provider_headers(provider: str, wants_events: bool, message: Message, job_id: str) -> Message:
    """Tags that the provider would refuse are left out, and so is a header that the mail already has."""
    if not (wants_events or message.tags):
        return message
    driver = driver_class(provider)
    tags = [tag for tag in message.tags if re.fullmatch(driver.tag_rule.pattern, tag)][: driver.tag_rule.most]
    headers = driver.smtp_headers(job_id if wants_events else "", tags) if wants_events or tags else []
    return replace(
        message, headers=(*message.headers, *(one for one in headers if not message.has_header(one[0].lower())))
    )
