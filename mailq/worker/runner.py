"""Runs one claimed job and records how it ended."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from msgspec.structs import replace

from mailq.errors import StoreError
from mailq.jobs.definition import Call, Definition, async_wrappers
from mailq.jobs.handler import Handler
from mailq.jobs.outcome import RELEASED, Outcome, raised, returned, stopped
from mailq.jobs.transitions import FAIL_AFTER, ISOLATE_AFTER, RetryPolicy, is_expired, next_state
from mailq.worker.completer import Claim, Ledger
from mailq.worker.config import WorkerConfig
from mailq.worker.deadlines import Deadlines, abandonable
from mailq.worker.executors.threads import Pool
from mailq.worker.job_log import note_ending


class Runner:
    def __init__(
        self, ledger: Ledger, plan: WorkerConfig, find: Callable[[str], Definition | None], pool: Pool
    ) -> None:
        self.ran = self.ran_own = 0  # all runs, and those of the worker's own jobs
        self._ledger, self._find, self._pool = ledger, find, pool
        self._rules, self._timeout, self._own = plan.rules, plan.timeout, plan.always
        self._deadlines = Deadlines()
        self._dock = asyncio.Lock()

    async def run(self, claim: Claim, handler: Handler | None) -> None:
        started = time.perf_counter()
        outcome = RELEASED  # if it is cancelled at shutdown
        try:
            if not claim.held():
                pass
            elif is_expired(claim.record, self._ledger.store.now()):
                outcome = stopped("fail", "expired before it could run")
            elif claim.record.lost >= ISOLATE_AFTER:
                outcome = await self._run_suspect(claim, handler)
            else:
                outcome = await self._attempt(claim, handler)
        finally:
            self._record(claim, handler, outcome, time.perf_counter() - started)

    def hand_back(self, claim: Claim) -> None:
        claim.write(next_state(claim.record, RELEASED, self._rules, 0))

    async def _run_suspect(self, claim: Claim, handler: Handler | None) -> Outcome:
        """One at a time, with the loss written beforehand, so that a crash counts against this job alone."""
        lost = claim.record.lost
        if lost >= FAIL_AFTER:
            return stopped("fail", f"its worker died or froze {lost} times in a row while running it")
        try:
            async with asyncio.timeout(1):
                await self._dock.acquire()
        except TimeoutError:
            return Outcome("retry", after=1, note="waits to run alone")
        try:
            await asyncio.shield(claim.write(replace(claim.record, lost=lost + 1)))
            return await self._attempt(claim, handler) if claim.held() else RELEASED
        finally:
            claim.record = replace(claim.record, lost=lost)
            self._dock.release()

    async def _attempt(self, claim: Claim, handler: Handler | None) -> Outcome:
        record = claim.record
        try:
            payload = await claim.blob(record.blobs[0]) if record.payload == b"" and record.blobs else record.payload
            if payload is None:
                return stopped("fail", "its stored data is missing")
            if handler:
                return await handler.handle(claim, payload)
        except StoreError as error:
            return Outcome("retry", error=str(error), note=str(error), after=1)
        except Exception as error:
            return raised(error)
        definition = self._find(record.name)
        if not definition:
            return stopped("error", f"this worker knows no job named {record.name!r}; name its module with --app")
        call = Call(record.id, record.attempts + 1, payload)
        timeout = definition.timeout or self._timeout
        if definition.is_async:
            return await self._deadlines.limit(timeout, _run_async(definition, call))
        return await self._pool.run(definition, call, timeout, record.queue)

    def _record(self, claim: Claim, handler: Handler | None, outcome: Outcome, seconds: float) -> None:
        rules = self._rules
        if outcome.kind == "error":  # only then do the rules matter
            if handler:
                rules = RetryPolicy(rules.max_attempts, handler.backoff)
            elif definition := self._find(claim.record.name):
                rules = RetryPolicy(definition.max_attempts or rules.max_attempts, definition.backoff or rules.backoff)
        now = self._ledger.store.now()
        record = next_state(claim.record, outcome, rules, now)
        claim.write(record)
        self.ran += 1
        self.ran_own += record.queue in self._own
        note_ending(record, outcome, seconds, now)


async def _run_async(definition: Definition, call: Call) -> Outcome:
    try:
        return returned(await abandonable(_wrapped(definition, call) if async_wrappers else definition.run(call)))
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        return raised(error)  # something that the handler awaited was cancelled, not the job
    except BaseException as error:
        return raised(error)


async def _wrapped(definition: Definition, call: Call) -> object:
    async with AsyncExitStack() as stack:
        for wrapper in async_wrappers:
            await stack.enter_async_context(wrapper())
        return await definition.run(call)
    raise RuntimeError("a wrapper swallowed the handler's exception")
