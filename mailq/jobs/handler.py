"""Long-lived handlers: jobs that keep connections between runs, and have a lane and a gate of their own."""

from __future__ import annotations

from asyncio import Future
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from mailq.jobs.outcome import Outcome
from mailq.jobs.record import Record
from mailq.jobs.store import LOWEST_PRIORITY


class Run(Protocol):
    """A claimed job, as its handler sees it."""

    @property
    def record(self) -> Record: ...

    def owned(self) -> bool:
        """Whether the lease is still good, and the job has not expired."""

    def save(self, result: str) -> Future[None]:
        """Keep progress (JSON) for every later attempt. Done when the store has taken or refused it."""

    async def blob(self, hash: str) -> bytes | None: ...


class Capacity(NamedTuple):
    """A gate's answer: how many jobs may be claimed now and, should that yield none, when to ask again."""

    jobs: int
    wait: float = 0
    min_priority: int = LOWEST_PRIORITY


class Handler(Protocol):
    @property
    def lane(self) -> str:
        """It runs the jobs of this lane, and of those named `lane:anything`."""

    @property
    def backoff(self) -> Sequence[float]: ...

    def slots(self, lane: str) -> int:
        """With some to spare, since they are refilled only when a sixth of them are free."""

    async def gate(self, lane: str, wanted: int) -> Capacity: ...

    def claimed(self, lane: str, records: Sequence[Record]) -> None:
        """Told of each claim before its jobs start, on the store's thread, so it can read for them all at once."""

    async def handle(self, run: Run, payload: bytes) -> Outcome: ...

    async def tick(self) -> None:
        """Called about twice a second, for upkeep."""

    def stop(self) -> None:
        """Finish what has begun and give back the rest."""

    async def close(self) -> None: ...
