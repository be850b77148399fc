"""A mail job's result: what became of each recipient."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct, field

Status = Literal["waiting", "accepted", "deferred", "refused", "unknown", "suppressed", "bounced", "complained"]

OPEN: tuple[Status, ...] = ("waiting", "deferred", "unknown")  # still to be tried
BARRED: tuple[Status, ...] = ("refused", "suppressed")  # tried again only when a person asks


class Recipient(Struct, frozen=True, gc=False):
    status: Status
    reply: str


class Progress(Struct, omit_defaults=True, gc=False):
    message_id: str
    recipients: dict[str, Recipient]
    revived: int = 0  # the manual retry in which the refusals were recorded
    held_at: dict[str, int] = field(default_factory=dict, name="doubted_at")  # by relay: when it was first held
    rest: list[str] = []  # those whom this attempt has yet to reach, while it waits for the rate
    rejected: bool = False  # the relay refused the message itself, not just a recipient
    tried_at: int = 0  # when it last failed,
    codes: list[str] = []  # and with which codes
    passed_over: int = 0  # how often it was held again although other mail had gone
    in_run: bool = False  # it was refused while a circuit was open, and has not been put back
    requeued: bool = False  # it failed, and was put back because the fault proved to be the relay's
    unknown_tries: dict[str, int] = {}  # by recipient, since the first try that may have delivered it
    unsubscribable: bool | None = None  # whether the mail has an unsubscribe link; format 1 did not say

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
