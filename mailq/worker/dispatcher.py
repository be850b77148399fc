"""The slots of one queue and lane, and the claims that keep them full."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable

from mailq.errors import StoreError
from mailq.jobs.handler import Capacity, Handler
from mailq.worker.completer import Claim, Ledger
from mailq.worker.runner import Runner
from mailq.worker.turns import Turns

PACE = 0.05  # claim ahead as many jobs as finished in this many seconds,
MOST_AHEAD = 256
STALE_MS = 1000  # and give back what has not started after this long
SHARE = 3  # claim only while other queues hold fewer than this many times the slots
BREATH = 0.002  # seconds before asking again when a claim found nothing


class Lane:
    def __init__(
        self,
        key: tuple[str, str],
        slots: int,
        handler: Handler | None,
        ledger: Ledger,
        runner: Runner,
        on_idle: Callable[[], None],
    ) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self.opens_at = 0.0  # on the monotonic clock, while its gate is shut
        self.asked_at = 0.0
        self.queue, self._name = key
        self._slots, self._handler = slots, handler
        self._step = max(slots // 6, 1) if handler else 1  # a claim costs much the same for one job as for several
        self._ledger, self._runner, self._on_idle = ledger, runner, on_idle
        self._turns = ledger.turns.setdefault(self._name, Turns()) if handler else Turns()
        self._ready: deque[Claim] = deque()
        self._claiming: asyncio.Task[None] | None = None
        self._more = False  # the store may have due jobs
        self._stopped = False
        self._pace_from, self._pace_now, self._pace_before = 0.0, 0, 0

    @property
    def idle(self) -> bool:
        return not (self.running or self._ready or self._claiming)

    @property
    def _held(self) -> int:
        return len(self.running) + len(self._ready)

    def kick(self) -> None:
        """Jobs are due here."""
        self._more, self._stopped = True, False
        self._fill()

    async def take(self, wanted: int) -> int:
        """Claim up to `wanted` jobs, as the gate allows, and start them. Returns how many."""
        allowance = await self._handler.gate(self._name, wanted) if self._handler else Capacity(wanted)
        claims = []
        if allowance.jobs:
            claims = await self._ledger.claim(self.queue, self._name, allowance, self._handler)
        self.asked_at = time.monotonic()
        self.opens_at = 0 if claims else self.asked_at + max(allowance.wait, BREATH)
        self._more |= 0 < len(claims) == allowance.jobs and self._claiming is not None
        self._ready += claims
        self._turns.count(len(claims))
        self._start()
        return len(claims)

    def give_back_stale(self) -> None:
        limit = self._ledger.store.now() - STALE_MS
        while self._ready and (self._stopped or self._ready[0].claimed_at < limit):
            self._runner.hand_back(self._ready.popleft())
            self._turns.count(-1)

    def stop(self) -> None:
        """Start no more jobs, until the next kick."""
        self._stopped = True
        self.give_back_stale()
        self._turns.count(0)

    def _start(self) -> None:
        if self._stopped:
            self.give_back_stale()
        while self._ready and len(self.running) < self._slots:
            task = asyncio.create_task(self._runner.run(self._ready.popleft(), self._handler))
            self.running.add(task)
            task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self.running.remove(task)
        self._pace_now += 1
        self._turns.count(-1)
        self._start()
        self._fill()

    def _ahead(self) -> int:
        if (age := time.monotonic() - self._pace_from) > PACE:
            self._pace_before = self._pace_now if age < 2 * PACE else 0
            self._pace_from, self._pace_now = self._pace_from + age, 0
        # A few quick jobs say little about the next, which could then keep others' work waiting here.
        pace = max(self._pace_now, self._pace_before)
        return min(pace, MOST_AHEAD) if pace > self._slots else 0

    def _fill(self) -> None:
        if self._more and not self._claiming and not self._stopped:
            ahead = self._ahead()
            if len(self.running) + self._step <= self._slots or len(self._ready) < ahead // 2:
                self._claiming = asyncio.create_task(self._claim())
        if self.idle:
            self._on_idle()

    async def _claim(self) -> None:
        try:
            async with self._turns.lock:
                await self._turns.until(lambda: self._stopped or self._turns.held - self._held < SHARE * self._slots)
                wanted = self._slots + self._ahead() - self._held
                if wanted > 0 and not self._stopped:
                    self._more = False
                    await self.take(wanted)
        except StoreError:  # already logged
            self.asked_at = time.monotonic()
            self.opens_at = self.asked_at + 2
        finally:
            self._claiming = None
            self._fill()
