"""What only a dry run tells: the first mail, and who would be skipped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mailq.delivery.suppression import look_up
from mailq.jobs.operations import PAGE
from mailq.jobs.store import Store
from mailq.message.model import Message


class Reader(NamedTuple):
    row: int
    address: str  # in lower case
    unsubscribable: bool  # their mail has an unsubscribe link


class Skipped(NamedTuple):
    """A row's number for each such recipient."""

    suppressed: list[int]
    unsubscribed: list[int]


def skipped(store: Store, readers: Sequence[Reader], mailing_list: str) -> Skipped:
    found = Skipped([], [])
    for start in range(0, len(readers), PAGE):
        page = readers[start : start + PAGE]
        addresses = [reader.address for reader in page]
        listed, left = look_up(store, addresses), look_up(store, addresses, mailing_list) if mailing_list else {}
        for row, address, unsubscribable in page:
            if address in left:
                found.unsubscribed.append(row)
            elif address in listed and (unsubscribable or not listed[address].only_unsubscribable):
                found.suppressed.append(row)
    return found


def preview_lines(message: Message) -> list[str]:
    fields = {"From": [message.from_], "To": message.to, "Cc": message.cc, "Bcc": message.bcc}
    lines = [f"{name}: {', '.join(map(str, addresses))}" for name, addresses in fields.items() if addresses]
    lines += [f"Subject: {message.subject}", *(f"Attachment: {file.name}" for file in message.attachments)]
    return [*lines, "", *(message.body("text/plain") or "").splitlines(), ""]
