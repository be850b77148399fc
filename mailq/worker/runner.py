"""Runs one claimed job and records how it ended."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from mailq.errors import StoreError
from mailq.jobs.definition import Call, Definition
from mailq.jobs.ending import HANDED_BACK, Ending, raised, returned, stopped
from mailq.jobs.handler import Handler
from mailq.jobs.policy import KILLER, SUSPECT, Rules, is_expired, settle
from mailq.jobs.record import Record
from mailq.worker.ledger import Claim, Ledger
from mailq.worker.pools import Pool, timed_out

log = logging.getLogger("mailq")


class Runner:
    def __init__(
        self, ledger: Ledger, definitions: Mapping[str, Definition], pool: Pool, rules: Rules, timeout: float
    ) -> None:
        self.ran = 0
        self._ledger, self._definitions, self._pool = ledger, definitions, pool
        self._rules, self._timeout = rules, timeout
        self._dock = asyncio.Lock()

    async def run(self, claim: Claim, handler: Handler | None) -> None:
        started = time.perf_counter()
        ending = HANDED_BACK  # if it is cancelled at shutdown
        try:
            if not claim.held():
                pass
            elif is_expired(claim.record, self._ledger.store.now()):
                ending = stopped("fail", "expired before it could run")
            elif claim.record.lost >= SUSPECT:
                ending = await self._run_suspect(claim, handler)
            else:
                ending = await self._attempt(claim, handler)
        finally:
            self._record(claim, handler, ending, time.perf_counter() - started)

    def hand_back(self, claim: Claim) -> None:
        claim.write(settle(claim.record, HANDED_BACK, self._rules, 0))

    async def _run_suspect(self, claim: Claim, handler: Handler | None) -> Ending:
        """One at a time, with the loss written beforehand, so that a crash counts against this job alone."""
        lost = claim.record.lost
        if lost >= KILLER:
            return stopped("fail", f"its worker died or froze {lost} times in a row while running it")
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._dock.acquire()
            try:
                await asyncio.shield(claim.write(replace(claim.record, lost=lost + 1)))
                return await self._attempt(claim, handler) if claim.held() else HANDED_BACK
            finally:
                claim.record = replace(claim.record, lost=lost)
                self._dock.release()
        return Ending("retry", after=1, note="waits to run alone")

    async def _attempt(self, claim: Claim, handler: Handler | None) -> Ending:
        record = claim.record
        try:
            payload = await claim.blob(record.blobs[0]) if record.payload == b"" and record.blobs else record.payload
            if payload is None:
                return stopped("fail", "its stored data is missing")
            if handler:
                return await handler.handle(claim, payload)
        except StoreError as error:
            return Ending("retry", error=str(error), note=str(error), after=1)
        except Exception as error:
            return raised(error)
        definition = self._definitions.get(record.name)
        if not definition:
            return stopped("error", f"this worker knows no job named {record.name!r}; name its module with --app")
        call = Call(record.id, record.attempts + 1, payload)
        timeout = definition.timeout or self._timeout
        if definition.is_async:
            return await _run_async(definition, call, timeout)
        return await self._pool.run(definition, call, timeout)

    def _record(self, claim: Claim, handler: Handler | None, ending: Ending, seconds: float) -> None:
        rules = self._rules
        if handler:
            rules = Rules(rules.max_attempts, handler.backoff)
        elif definition := self._definitions.get(claim.record.name):
            rules = Rules(definition.max_attempts or rules.max_attempts, definition.backoff or rules.backoff)
        now = self._ledger.store.now()
        record = settle(claim.record, ending, rules, now)
        claim.write(record)
        self.ran += 1
        _log(record, ending, seconds, now)


async def _run_async(definition: Definition, call: Call, timeout: float) -> Ending:
    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            return returned(await definition.run(call))
    except (Exception, SystemExit) as error:
        return timed_out(timeout) if limit.expired() else raised(error)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        return raised(error)  # something that the handler awaited was cancelled, not the job


def _log(record: Record, ending: Ending, seconds: float, now: int) -> None:
    level, what = logging.INFO, "done"
    if record.state == "failed":
        level, what = logging.ERROR, "failed"
    elif ending.kind == "error":
        level, what = logging.WARNING, f"attempt {record.attempts} failed, next in {(record.due - now) / 1000:.0f} s"
    elif ending.kind == "retry":
        what = "put off"
    if log.isEnabledFor(level):
        note = f": {ending.note}" if ending.note else ""
        log.log(level, "%s", f"{record.name} {record.id} [{record.queue}] {what} ({seconds * 1000:.0f} ms){note}")
