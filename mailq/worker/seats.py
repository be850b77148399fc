"""A bound on the plain handlers that one worker runs at once, however many queues have work."""

from __future__ import annotations

import asyncio
from typing import Any

from mailq.jobs.definition import Call, Definition
from mailq.jobs.outcome import Outcome
from mailq.worker.dispatcher import Lane
from mailq.worker.executors.threads import Pool

SPARE = 16  # seats for queues that have none, so that a few queues full of slow jobs shut no other out


class Seats:
    """A pool whose jobs each take a seat. A queue books seats before it claims, so what can't start stays unclaimed."""

    def __init__(self, pool: Pool, shared: int) -> None:
        self._pool, self._shared = pool, shared
        self._loop = asyncio.get_running_loop()
        self._taken: dict[str, int] = {}  # by queue
        self._total = 0
        self._line: dict[str, tuple[int, asyncio.Future[int]]] = {}  # the queues that wait, and for how many
        self._limit = asyncio.Semaphore(shared + SPARE)  # for jobs that were claimed ahead, and so booked nothing

    async def run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome:
        self._take(queue, 1)
        try:
            async with self._limit:
                return await self._pool.run(definition, call, timeout, queue)
        finally:
            self.release(queue, 1)

    async def close(self) -> None:
        await self._pool.close()

    def book(self, queue: str, wanted: int) -> asyncio.Future[int]:
        """From one to `wanted` seats, in its turn; none if it withdraws."""
        booking: asyncio.Future[int] = self._loop.create_future()
        self._line[queue] = wanted, booking
        self._usher()
        return booking

    def withdraw(self, queue: str) -> None:
        if queue in self._line:
            self._line.pop(queue)[1].set_result(0)

    def release(self, queue: str, count: int) -> None:
        self._take(queue, -count)
        if not self._taken[queue]:
            del self._taken[queue]
        if self._line:
            self._usher()

    def _take(self, queue: str, count: int) -> None:
        self._taken[queue] = self._taken.get(queue, 0) + count
        self._total += count

    def _usher(self) -> None:
        served = []
        for queue, (wanted, booking) in self._line.items():
            if self._total >= self._shared + SPARE:
                break
            if count := max(min(wanted, self._shared - self._total), 0 if queue in self._taken else 1):
                served.append(queue)
                if not booking.cancelled():
                    self._take(queue, count)
                    booking.set_result(count)
        for queue in served:
            del self._line[queue]


class SeatedLane(Lane):
    """A lane that claims only what it has seats for."""

    def __init__(self, seats: Seats, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._seats = seats

    async def take(self, wanted: int) -> int:
        if self._stopped:
            return 0
        needed = max(min(wanted, self._slots - len(self.running)), 1)
        if not (booked := await self._seats.book(self.queue, needed)):
            return 0
        try:
            return await super().take(wanted if booked == needed else booked)
        finally:  # once the jobs have begun, and those that need seats have their own
            asyncio.get_running_loop().call_soon(self._seats.release, self.queue, booked)

    def stop(self) -> None:
        super().stop()
        self._seats.withdraw(self.queue)
