"""A mail job's result: what became of each recipient."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct

from mailq.drivers.base import DeliveryStatus, Results

Status = Literal["waiting", "accepted", "deferred", "refused", "unknown", "suppressed", "bounced", "complained"]

OPEN: tuple[Status, ...] = ("waiting", "deferred", "unknown")  # still to be tried
BARRED: tuple[Status, ...] = ("refused", "suppressed")  # tried again only when a person asks

_STATUSES: dict[DeliveryStatus, Status] = {
    DeliveryStatus.ACCEPTED: "accepted",
    DeliveryStatus.DEFERRED: "deferred",
    DeliveryStatus.REFUSED: "refused",
    DeliveryStatus.UNKNOWN: "unknown",
}


class Recipient(Struct, frozen=True, gc=False):
    status: Status
    reply: str


class Progress(Struct, omit_defaults=True, gc=False):
    message_id: str
    recipients: dict[str, Recipient]
    revived: int = 0  # the manual retry in which the refusals were recorded
    doubted_at: dict[str, int] = {}  # by relay: when a reply that might be the sender's trouble last held it back
    rest: list[str] = []  # those whom this attempt has yet to reach, while it waits for the rate
    rejected: bool = False  # the relay refused the message itself, not just a recipient

    def dump(self) -> str:
        return msgspec.json.encode(self).decode()

    def having(self, *statuses: Status) -> dict[str, str]:
        """Address to reply, for the recipients in these states."""
        return {address: one.reply for address, one in self.recipients.items() if one.status in statuses}

    def summary(self, *statuses: Status) -> str:
        by_reply: dict[str, list[str]] = {}
        for address, reply in self.having(*statuses).items():
            by_reply.setdefault(reply, []).append(address)
        return "; ".join(
            f"{', '.join(addresses[:3])}{f' and {len(addresses) - 3} more' if addresses[3:] else ''}: {reply}"
            for reply, addresses in list(by_reply.items())[:5]
        )


def load_progress(result: str) -> Progress:
    return msgspec.json.decode(result, type=Progress)


def note(progress: Progress, results: Results) -> None:
    for address, result in results.items():
        status = _STATUSES.get(result.kind, "waiting")
        if status == "refused" and result.whole:
            progress.rejected = True
        # "May have been delivered" stays on record until something firmer is known.
        if status != "waiting" or progress.recipients[address].status != "unknown":
            progress.recipients[address] = Recipient(status, result.reply)
