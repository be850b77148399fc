"""Prints mail and sends none."""

from __future__ import annotations

import email
import email.policy
import re
import sys
from collections.abc import Iterator

from mailq.drivers.parcel import Fate, Kind, Parcel

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these


class LogDriver:
    where = "log (prints mail, sends none)"

    def submit(self, parcel: Parcel) -> None:
        text = _CONTROL.sub("?", "\n".join(_lines(parcel)))
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), flush=True)
        parcel.finish_all(Fate(Kind.ACCEPTED, "printed, not sent"))

    def withdraw(self) -> None:
        """Nothing ever waits."""

    async def close(self) -> None:
        """Nothing is open."""


def _lines(parcel: Parcel) -> Iterator[str]:
    message = email.message_from_string(b"".join(parcel.content).decode(errors="replace"), policy=email.policy.default)
    yield f"----- mail from {parcel.sender} to {', '.join(parcel.recipients)}"
    yield from (f"{name}: {value}" for name, value in message.items() if not name.startswith(("Content-", "MIME-")))
    for part in message.walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        if part.get_content_maintype() == "text" and not part.get_filename():
            yield f"--- {part.get_content_type()}"
            yield from content.decode(errors="replace").splitlines()
        else:
            yield f"--- {part.get_filename()} ({part.get_content_type()}, {len(content):,} bytes)"
