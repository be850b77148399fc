"""What passes between a driver and whoever uses it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

from mailq.message.mime import Chunks


class DeliveryStatus(IntEnum):  # hashed several times for each mail, which a plain Enum does slowly
    ACCEPTED = auto()
    DEFERRED = auto()  # not now
    REFUSED = auto()  # not ever
    UNKNOWN = auto()  # the link broke after the message was handed over
    OVERFLOW = auto()  # too many recipients for one transaction; go on at once
    UNSENT = auto()  # withdrawn before it was handed over
    STALE = auto()  # this connection is spent; never leaves the SMTP driver
    CROWDED = auto()  # this connection is one too many; nor does this
    DOWN = auto()  # no connection, TLS, login or program
    THROTTLED = auto()  # the sender's rate or quota is spent
    DOUBTFUL = auto()  # looks like the sender's trouble, but may be this mail's own


SENDER_TROUBLE = (DeliveryStatus.DOWN, DeliveryStatus.THROTTLED, DeliveryStatus.DOUBTFUL)


class RecipientResult(NamedTuple):
    kind: DeliveryStatus
    reply: str
    particular: bool = False  # plainly about this mailbox or this message, so it says nothing of the relay
    whole: bool = False  # the message was turned away, whoever it was for

    @property
    def spends_connection(self) -> bool:
        return self.kind is DeliveryStatus.STALE or self.kind is DeliveryStatus.CROWDED


Results = dict[str, RecipientResult]

WITHDRAWN = RecipientResult(DeliveryStatus.UNSENT, "not sent")


class Submission:
    """One transaction. The driver resolves `results`; the sender resolves `recorded` once they are safe.

    Until then the connection that carried it completes no other message, so a crash repeats at most one.
    """

    __slots__ = ("content", "downgrade", "handed_over", "owned", "recipients", "recorded", "results", "sender")

    def __init__(
        self,
        sender: str,
        recipients: list[str],
        content: Chunks,
        downgrade: Callable[[], Chunks] | None,
        owned: Callable[[], bool],
    ) -> None:
        self.sender, self.recipients, self.content = sender, recipients, content
        self.downgrade = downgrade  # set when the headers are not ASCII: gives the form in which they are
        self.owned = owned
        self.handed_over = False
        loop = asyncio.get_running_loop()
        self.results: asyncio.Future[Results] = loop.create_future()
        self.recorded: asyncio.Future[None] = loop.create_future()

    def wanted(self) -> bool:
        return not self.results.done() and self.owned()

    def finish(self, results: Results) -> None:
        if not self.results.done():
            self.results.set_result(results)

    def finish_all(self, result: RecipientResult) -> None:
        self.finish(dict.fromkeys(self.recipients, result))

    def release(self, _: object = None) -> None:
        if not self.recorded.done():
            self.recorded.set_result(None)


class Driver(Protocol):
    @property
    def where(self) -> str:
        """The relay's address for people, without its password."""

    def submit(self, submission: Submission) -> None: ...

    def withdraw(self) -> None:
        """Give back the parcels that have not begun."""

    async def close(self) -> None: ...
