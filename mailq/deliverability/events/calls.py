"""The executor for the calls of event handlers. It leaves a call to the workers that have its handler."""

from __future__ import annotations

from mailq.deliverability.events.handlers import handlers, lane_of
from mailq.deliverability.events.subscriptions import is_subscribed
from mailq.jobs.executor import Capacity, Executor, RunningJob, Slots
from mailq.jobs.outcome import Outcome
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.jobs.transitions import RetryPolicy
from mailq.threads import to_thread

ELSEWHERE_S = 5  # too long for a drain to wait


class CallExecutor(Executor):
    """Once no worker has had a handler for long, its calls fail as any unknown job does, and so come to light."""

    def __init__(self, jobs: Executor, store: Store) -> None:
        """`jobs` is the executor of users' jobs, which the worker stops and closes."""
        self._jobs, self._store = jobs, store

    def slots(self, queue: str, lane: str) -> Slots:
        return self._jobs.slots(queue, lane)

    def retry_policy(self, record: Record) -> RetryPolicy:
        return self._jobs.retry_policy(record)

    def counts_toward_total(self, record: Record) -> bool:
        return self._jobs.counts_toward_total(record)

    async def capacity(self, lane: str, wanted: int) -> Capacity:
        if lane not in map(lane_of, handlers()) and await to_thread(is_subscribed, self._store, lane):
            return Capacity(0, ELSEWHERE_S)
        return Capacity(wanted)

    async def run(self, job: RunningJob, payload: bytes) -> Outcome:
        return await self._jobs.run(job, payload)
