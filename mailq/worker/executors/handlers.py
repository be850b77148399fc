"""The executor of users' jobs. It runs async handlers on the loop, and gives synchronous ones to a pool."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from mailq.jobs import integration
from mailq.jobs.calling import run_sync
from mailq.jobs.definition import Call, Definition
from mailq.jobs.executor import Executor, RunningJob, Slots
from mailq.jobs.outcome import Outcome, raised, returned, stopped
from mailq.jobs.record import Record
from mailq.jobs.transitions import RetryPolicy
from mailq.threads import to_thread
from mailq.worker.config import WorkerConfig
from mailq.worker.executors.timeouts import abandonable, limited, with_timeout

SPARE_SLOTS = 16  # so that a few queues full of slow jobs shut no other out


class Pool(Protocol):
    """Where synchronous handlers run."""

    async def run(self, definition: Definition, call: Call, timeout_s: float, queue: str) -> Outcome: ...

    async def close(self) -> None:
        return None


class ThreadPool(Pool):
    """A timeout ends the attempt, but nothing can stop the thread."""

    async def run(self, definition: Definition, call: Call, timeout_s: float, queue: str) -> Outcome:
        return await with_timeout(timeout_s, to_thread(run_sync, definition, call))


class HandlerExecutor(Executor):
    def __init__(self, config: WorkerConfig, find: Callable[[str], Definition | None], pool: Pool) -> None:
        self._config, self._find, self._pool = config, find, pool
        self._pool_limit = asyncio.Semaphore(config.total_slots + SPARE_SLOTS)  # prefetched jobs could exceed it

    def slots(self, queue: str, lane: str) -> Slots:
        config = self._config
        if config.queues or queue in config.internal:
            return Slots(config.slots(queue))
        return Slots(config.slots(queue), config.total_slots, SPARE_SLOTS)

    def counts_toward_total(self, record: Record) -> bool:
        definition = self._find(record.name)
        return definition is not None and not definition.is_async

    def retry_policy(self, record: Record) -> RetryPolicy:
        usual, own = self._config.retry_policy, self._find(record.name)
        return RetryPolicy(own.max_attempts or usual.max_attempts, own.backoff or usual.backoff_s) if own else usual

    async def run(self, job: RunningJob, payload: bytes) -> Outcome:
        record = job.record
        if not (definition := self._find(record.name)):
            return stopped("error", f"this worker knows no job named {record.name!r}; name its module with --app")
        call, timeout_s = Call(record.id, record.attempts + 1, payload), definition.timeout or self._config.timeout_s
        if definition.is_async:
            limit = asyncio.timeout(timeout_s)
            return await limited(limit, timeout_s, _run_async(definition, call, limit))
        async with self._pool_limit:
            return await self._pool.run(definition, call, timeout_s, record.queue)

    async def close(self) -> None:
        await self._pool.close()


async def _run_async(definition: Definition, call: Call, limit: asyncio.Timeout) -> Outcome:
    try:
        return returned(await abandonable(_wrapped(definition, call), limit))
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        return raised(error)  # something that the handler awaited was cancelled, not the job
    except BaseException as error:
        return raised(error)


async def _wrapped(definition: Definition, call: Call) -> object:
    async with integration.active.around_async_job():
        return await definition.run(call)
