"""Prints mail and sends none."""

from __future__ import annotations

import email
import email.policy
import re
import sys
from collections.abc import Iterator
from email.message import Message
from typing import cast

from mailq.drivers.base import DeliveryStatus, RecipientResult, Submission

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # a terminal would obey these


class LogDriver:
    where = "log (prints mail, sends none)"

    async def send(self, submission: Submission) -> RecipientResult:
        text = _CONTROL.sub("?", "\n".join(_lines(submission)))
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
        return RecipientResult(DeliveryStatus.ACCEPTED, "printed, not sent")


def _lines(submission: Submission) -> Iterator[str]:
    message = email.message_from_string(submission.as_bytes().decode(errors="replace"), policy=email.policy.default)
    yield f"----- mail from {submission.sender} to {', '.join(submission.recipients)}"
    yield from (f"{name}: {value}" for name, value in message.items() if not name.startswith(("Content-", "MIME-")))
    yield from _part_lines(message)


def _part_lines(part: Message) -> Iterator[str]:
    kind, name, content = part.get_content_type(), part.get_filename(), part.get_payload(decode=True)
    if isinstance(content, bytes) and kind.startswith("text/") and not name:
        yield f"--- {kind}"
        yield from content.decode(errors="replace").splitlines()
    elif isinstance(content, bytes):
        yield f"--- {name or 'unnamed'} ({kind}, {len(content):,} bytes)"
    elif kind.startswith("multipart/"):
        for child in cast(list[Message], part.get_payload()):
            yield from _part_lines(child)
    else:  # an attached mail, whose text is not this one's
        yield f"--- {name or 'unnamed'} ({kind})"
