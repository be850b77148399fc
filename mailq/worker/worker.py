"""The worker: watches the store, gives each queue its slots, keeps leases, and stops cleanly."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

from mailq.errors import StoreError
from mailq.jobs.operations import edit
from mailq.jobs.pauses import paused_queues
from mailq.jobs.store import Head, Query, Store
from mailq.jobs.transitions import rescued
from mailq.worker.completer import Ledger
from mailq.worker.config import Duties, WorkerConfig
from mailq.worker.deadlines import ABANDON
from mailq.worker.dispatcher import Lane
from mailq.worker.executors.threads import Pool
from mailq.worker.maintenance import Chores
from mailq.worker.runner import Runner
from mailq.worker.seats import SeatedLane, Seats
from mailq.worker.thread import CallThread

Mode = Literal["forever", "drain", "once"]

POLL = 0.25  # seconds between looks at the store when nothing rings
TICK = 0.5
PATIENCE = 1.05  # a drain waits for a gate that opens within this many seconds
OUTAGE = 3  # seconds for which a store that can be read must not refuse a write, to count as back

log = logging.getLogger("mailq")


class Worker:
    """Make it inside the loop that runs it."""

    def __init__(self, store: Store, plan: WorkerConfig, duties: Duties, pool: Pool) -> None:
        self.ledger = Ledger(store, plan.lease, duties.failing)
        self._store, self._plan, self._seats = store, plan, Seats(pool, plan.seats)
        self._handlers = {handler.lane: handler for handler in duties.handlers}
        self._runner = Runner(self.ledger, plan, duties.find, self._seats)
        self._chores = Chores(self.ledger, duties.chores)
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._stirred = asyncio.Event()
        self._deadline: float | None = None  # set once it is stopping
        self._working: asyncio.Timeout | None = None

    def stop(self, grace: float) -> None:
        """Start nothing more, and give what is running at most that many seconds."""
        self._deadline = min(time.monotonic() + grace, self._deadline or math.inf)
        self._stirred.set()
        if self._working and self._working.when() is None:  # it may be waiting on a store that does not answer
            self._working.reschedule(asyncio.get_running_loop().time() + 1)

    async def run(self, mode: Mode) -> int:
        """Returns how many of the user's jobs ran. Unless it runs forever, a store that is down raises."""
        helpers = [asyncio.create_task(self._keep_up()), asyncio.create_task(self._keep_leases())]
        if mode == "forever":
            helpers.append(asyncio.create_task(self._listen()))
        else:
            self.ledger.on_flushed = self._stir_if_idle
        if mode != "once":
            helpers += self._chores.start()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._working:
                    await {"forever": self._work, "drain": self._drain, "once": self._work_once}[mode]()
        finally:
            self._working = None
            try:
                await self._wind_down()
            finally:
                for helper in helpers:
                    helper.cancel()
                await asyncio.gather(*helpers, return_exceptions=True)
                self.ledger.close()
        if self.ledger.trouble and mode != "forever":
            raise self.ledger.trouble
        return self._runner.ran - self._runner.ran_own

    async def _drain(self) -> None:
        """Jobs make chores, such as an alert, and chores make jobs. Go on until neither does."""
        await self._reclaim()
        await self._work(drain=True)
        while self._deadline is None and not self.ledger.trouble:
            ran, finished = self._runner.ran, await self._chores.round()
            await self._work(drain=True)
            if finished and ran == self._runner.ran:
                return

    async def _work(self, drain: bool = False) -> None:
        while self._deadline is None:
            self._stirred.clear()
            settled, ran = self._idle() and self.ledger.flushed, self._runner.ran
            try:
                due, pause = await self._look()
            except StoreError:
                if drain:
                    raise
                due, pause = [], POLL
            now = time.monotonic()
            lanes = {self._lane(head): None for head in due}
            shut = [lane.opens_at - now for lane in lanes if lane.opens_at > now]
            out_of_reach = sum(wait > PATIENCE for wait in shut) == len(lanes)
            if drain and out_of_reach and settled and self._idle() and ran == self._runner.ran:
                return
            if drain and self.ledger.trouble and now > self.ledger.trouble_since + self._plan.lease:
                raise self.ledger.trouble
            for lane in lanes:
                if self._deadline is None and (lane.opens_at <= now or now > lane.asked_at + POLL):
                    lane.kick()
            self._lanes = {key: lane for key, lane in self._lanes.items() if not lane.idle or lane in lanes}
            await self._rest(min([pause, *shut]))

    async def _work_once(self) -> None:
        await self._reclaim()
        await self._chores.round()
        due, _ = await self._look()
        for head in sorted(due, key=lambda head: (-head.priority, head.due)):
            if head.queue not in self._plan.always and await self._lane(head).take(1):
                break
        while self._deadline is None and not (self._idle() and (self.ledger.flushed or self.ledger.trouble)):
            self._stirred.clear()
            await self._rest(POLL)
        if self._deadline is None and not self.ledger.trouble:  # the worker's own jobs, such as that one's alert
            self._plan = replace(self._plan, queues={})
            await self._chores.round()
            await self._work(drain=True)

    async def _look(self) -> tuple[list[Head], float]:
        """The lanes that have due jobs for this worker, and the seconds until it should look again."""

        def read() -> tuple[list[Head], set[str]]:
            heads = self._store.lanes()
            return heads, paused_queues(self._store) if heads else set()

        heads, paused = await self.ledger.call(read)
        if self.ledger.flushed and time.monotonic() > self.ledger.trouble_seen + OUTAGE:
            self.ledger.recovered()
        for lane in self._lanes.values() if paused else ():
            if not self._plan.serves(lane.queue, paused):
                lane.stop()
        now = self._store.now()
        heads = [head for head in heads if self._plan.serves(head.queue, paused)]
        waits = [(head.due - now) / 1000 for head in heads if head.due > now]
        return [head for head in heads if head.due <= now], min([POLL, *waits])

    def _lane(self, head: Head) -> Lane:
        key = (head.queue, head.lane)
        if key not in self._lanes:
            handler = self._handlers.get(head.lane.partition(":")[0])
            slots = handler.slots(head.lane) if handler else self._plan.slots(head.queue)
            unbounded = head.lane or self._plan.queues or head.queue in self._plan.always
            make = Lane if unbounded else partial(SeatedLane, self._seats)
            self._lanes[key] = make(key, slots, handler, self.ledger, self._runner, self._stir_if_idle)
        return self._lanes[key]

    def _idle(self) -> bool:
        return all(lane.idle for lane in self._lanes.values())

    def _stir_if_idle(self) -> None:
        if self._idle():
            self._stirred.set()

    async def _rest(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._stirred.set)
        await self._stirred.wait()
        timer.cancel()

    async def _listen(self) -> None:
        thread = CallThread().start("mailq-wait")
        try:
            while True:
                await thread.call(partial(self._store.wait, POLL))
                self._stirred.set()
                await asyncio.sleep(0.002)  # a busy producer's rings are heard as one
        finally:
            self._store.wake()
            thread.close()

    async def _keep_leases(self) -> None:
        while True:
            await asyncio.sleep(min(TICK, self._plan.lease / 6))
            with suppress(StoreError):
                self.ledger.renew()
                for lane in self._lanes.values():
                    lane.give_back_stale()

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            with suppress(StoreError):
                await self._reclaim()
                await self._tidy()

    async def _tidy(self) -> None:
        await self.ledger.call(self._store.sync)
        for handler in self._handlers.values():
            await handler.tick()

    async def _reclaim(self) -> None:
        """Make the jobs of dead workers due again."""
        ledger = self.ledger

        def work() -> list[str]:
            now = self._store.now()
            if ledger.trouble or now < ledger.calm_from:
                return []
            return edit(
                self._store,
                Query(states=["running"], lease_before=now),
                lambda record, _: None if record.id in ledger.held else rescued(record, ledger.lease, now),
            )

        if ids := await ledger.call(work):
            log.warning("%d jobs are due again: their worker's lease ran out", len(ids))
            self._stirred.set()

    async def _wind_down(self) -> None:
        self._deadline = self._deadline or time.monotonic() + self._plan.grace
        for lane in self._lanes.values():
            lane.stop()
        for handler in self._handlers.values():
            handler.stop()
        while not self._idle() and (left := self._deadline - time.monotonic()) > 0:
            self._stirred.clear()
            await self._rest(min(left, POLL))
        for message in (None, ABANDON):
            if late := [task for lane in self._lanes.values() for task in lane.running if task.cancel(message)]:
                await asyncio.wait(late, timeout=2)
        await self._seats.close()
        left = min(self._deadline - time.monotonic(), self._plan.lease) if self.ledger.held else 0
        try:
            async with asyncio.timeout(max(left, 3)):
                await self.ledger.flush()
                with suppress(StoreError):
                    await self._tidy()
        except TimeoutError:
            if self.ledger.held:
                log.error("the store did not take %d results; those jobs will run again", len(self.ledger.held))
            self.ledger.trouble = self.ledger.trouble or StoreError("the store did not answer")
        for handler in self._handlers.values():
            await handler.close()
