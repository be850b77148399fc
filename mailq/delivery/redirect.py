"""MAIL_REDIRECT_TO: every mail goes to these addresses only."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from mailq.message.address import Address
from mailq.message.model import Message


def redirected(message: Message, to: Sequence[str]) -> Message:
    fields = {"To": message.to, "Cc": message.cc, "Bcc": message.bcc}
    intended = [(f"X-Intended-{name}", ", ".join(map(str, real))) for name, real in fields.items() if real]
    # A message that was built elsewhere may carry these as plain headers, and relays refuse a second To.
    own = [(f"X-Intended-{name}" if name.title() in fields else name, value) for name, value in message.headers]
    return replace(message, to=tuple(map(Address, to)), cc=(), bcc=(), redirect_to=(), headers=(*own, *intended))
