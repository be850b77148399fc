"""Holds users' jobs to their `max_running` and `rate_limit`, over all workers."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mailq.delivery.rate.limiter import Permit, RateLimiter, RateWait
from mailq.jobs.definition import Definition
from mailq.jobs.executor import Capacity, Executor, RunningJob, Slots
from mailq.jobs.limits import Limits, is_limit_lane, lane_prefix, limit_lane
from mailq.jobs.outcome import Outcome
from mailq.jobs.record import Record, new_token
from mailq.jobs.semaphore import Holders, acquire, free_places, release
from mailq.jobs.store import Store
from mailq.jobs.transitions import RetryPolicy
from mailq.threads import to_thread

FULL_S = 0.2  # for which a limit that was found reached is not asked again, unless one of its jobs ends here
START_S = 0.5  # in which a job is taken to have started, although its process may first have to
IDLE_S = 5

_NO_WAIT = RateWait(max_wait_s=0, eager=False)


class _Limit:
    """One job's limits for one value of `limit_by`, as this worker sees them."""

    def __init__(self, store: Store, lane: str, limits: Limits) -> None:
        self._store, self._lane, self._most = store, lane, limits.max_running
        self.rate = RateLimiter(store, lane, limits.rate) if limits.rate else None
        self.claimed: dict[str, float] = {}  # jobs that have yet to start, with when they were claimed
        self.ended: Holders = {}  # whose places the store does not yet know to be free
        self.users, self.used_at = 0, time.monotonic()
        self._full_until = 0.0
        self._lock = asyncio.Lock()

    async def capacity(self, wanted: int) -> Capacity:
        self.used_at = now = time.monotonic()
        if now < self._full_until:
            return Capacity(0, self._full_until - now)
        promised = sum(at > now - 1 for at in list(self.claimed.values()))
        if self._most:
            free = await to_thread(free_places, self._store, self._lane, self._most, dict(self.ended))
            if (wanted := min(wanted, free - promised)) <= 0:
                return Capacity(0, FULL_S)
        return await self.rate.offer(wanted, promised) if self.rate else Capacity(wanted)

    async def enter(self, job_id: str, token: str) -> tuple[bool, Permit | None]:
        """Whether the job may start, and with which permit of the rate."""
        async with self._lock:
            if time.monotonic() < self._full_until:
                return False, None
            permit = await self.rate.take(1, _NO_WAIT) if self.rate else None
            entered = False
            try:
                if permit or not self.rate:
                    entered = not self._most or await self._acquire(job_id, token, self._most)
            finally:
                if self.rate and permit and not entered:
                    self.rate.settle(permit, 0)
            if not entered and not self.ended:
                self._full_until = time.monotonic() + FULL_S
            return entered, permit

    def leave(self, job_id: str, token: str) -> None:
        if self._most:
            self.ended[job_id], self._full_until = token, 0

    async def report(self) -> None:
        async with self._lock:
            if ended := dict(self.ended):
                await to_thread(release, self._store, self._lane, ended)
                self._forget(ended)

    async def _acquire(self, job_id: str, token: str, most: int) -> bool:
        ended = dict(self.ended)
        entered = await to_thread(acquire, self._store, self._lane, most, job_id, token, ended)
        self._forget(ended)
        return entered

    def _forget(self, reported: Holders) -> None:
        self.ended = dict(self.ended.items() - reported.items())


class LimitedExecutor(Executor):
    """Wraps the executor of users' jobs. A job whose limit is reached goes back to wait, in that limit's own lane."""

    def __init__(
        self, inner: Executor, store: Store, find: Callable[[str], Definition | None], known: Iterable[Definition]
    ) -> None:
        self.on_free: Callable[[], None] = lambda: None
        self._inner, self._store, self._find, self._known = inner, store, find, known
        self._limits: dict[str, _Limit] = {}

    def slots(self, queue: str, lane: str) -> Slots:
        return self._inner.slots(queue, lane)

    def retry_policy(self, record: Record) -> RetryPolicy:
        return self._inner.retry_policy(record)

    def counts_toward_total(self, record: Record) -> bool:
        return self._inner.counts_toward_total(record)

    def starts_at_once(self, record: Record) -> bool:
        return not ((definition := self._find(record.name)) and definition.limits)

    async def capacity(self, lane: str, wanted: int) -> Capacity:
        if is_limit_lane(lane):
            for definition in self._known:
                if definition.limits and lane.startswith(lane_prefix(definition.name)):
                    return await self._limit(lane, definition.limits).capacity(wanted)
        return Capacity(wanted)

    def claimed(self, lane: str, records: Sequence[Record]) -> None:
        if limit := self._limits.get(lane):
            limit.claimed |= dict.fromkeys([record.id for record in records], time.monotonic())

    def run(self, job: RunningJob, payload: bytes) -> Coroutine[Any, Any, Outcome]:
        # No coroutine of its own, so that jobs without limits pay for none.
        definition = self._find(job.record.name)
        if definition and definition.limits:
            return self._run_limited(job, payload, definition.name, definition.limits)
        return self._inner.run(job, payload)

    async def tick(self) -> None:
        for lane, limit in list(self._limits.items()):
            await limit.report()
            if not limit.users and not limit.ended and limit.used_at < time.monotonic() - IDLE_S:
                del self._limits[lane]  # its rate limiter has long since given back what it held
        await self._inner.tick()

    def stop(self) -> None:
        self._inner.stop()

    async def close(self) -> None:
        await self._inner.close()
        for limit in self._limits.values():
            if limit.rate:
                await limit.rate.close()

    def _limit(self, lane: str, limits: Limits) -> _Limit:
        return self._limits.get(lane) or self._limits.setdefault(lane, _Limit(self._store, lane, limits))

    async def _run_limited(self, job: RunningJob, payload: bytes, name: str, limits: Limits) -> Outcome:
        job_id, token, lane = job.record.id, new_token(), limit_lane(name, limits, payload)
        limit = self._limit(lane, limits)
        limit.users += 1
        try:
            try:
                entered, permit = await limit.enter(job_id, token)
            finally:
                limit.claimed.pop(job_id, None)
            if not entered:
                return Outcome("retry", lane=lane, held=True)
            try:
                with _counted(limit.rate, permit):
                    await job.starting()
                    return await self._inner.run(job, payload)
            finally:
                limit.leave(job_id, token)
                self.on_free()
        finally:
            limit.users -= 1
            limit.used_at = time.monotonic()


@contextmanager
def _counted(rate: RateLimiter | None, permit: Permit | None) -> Iterator[None]:
    """The rate counts starts, so a long job's permit is settled while it still runs."""
    unsettled = [permit] if permit else []

    def settle() -> None:
        if rate and unsettled:
            rate.settle(unsettled.pop(), 1)

    timer = asyncio.get_running_loop().call_later(START_S, settle)
    try:
        yield
    finally:
        timer.cancel()
        settle()
