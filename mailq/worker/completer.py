"""The worker's dealings with the store: what it holds, and the writes that are still to be made."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from mailq.errors import StoreError
from mailq.jobs.handler import Capacity, Handler
from mailq.jobs.record import Record, new_token
from mailq.jobs.store import Store
from mailq.jobs.transitions import is_expired
from mailq.worker.thread import CallThread
from mailq.worker.turns import Turns

T = TypeVar("T")

log = logging.getLogger("mailq")


class Claim:
    """A job that this worker holds. `record` is what it should become; the rest is what the store has."""

    __slots__ = ("_ledger", "claimed_at", "lease", "record", "token")

    def __init__(self, ledger: Ledger, record: Record) -> None:
        self._ledger, self.record = ledger, record
        self.token, self.lease = record.token, record.lease
        self.claimed_at = record.lease - ledger.lease

    def held(self) -> bool:
        # The margin is the time that a message has to leave between this check and another's claim.
        return self._ledger.store.now() < self.lease - self._ledger.lease // 10

    def owned(self) -> bool:
        return self.held() and not is_expired(self.record, self._ledger.store.now())

    def write(self, record: Record) -> asyncio.Future[None]:
        self.record = record
        return self._ledger.mark(self)

    def save(self, result: str) -> asyncio.Future[None]:
        return self.write(replace(self.record, result=result))

    async def blob(self, hash: str) -> bytes | None:
        return await asyncio.to_thread(self._ledger.store.blob, hash)


class Ledger:
    """Writes go in batches with no timer: whatever has gathered goes when the last write returns."""

    def __init__(self, store: Store, lease_seconds: float, failing: Callable[[Sequence[Record]], None]) -> None:
        self.store = store
        self.lease = round(lease_seconds * 1000)
        self.held: dict[str, Claim] = {}
        self.turns: WeakValueDictionary[str, Turns] = WeakValueDictionary()  # by lane
        self.trouble: StoreError | None = None
        self.trouble_since = self.trouble_seen = 0.0  # on the monotonic clock
        self.calm_from = 0  # after an outage, others get one lease to write their results
        self.on_flushed: Callable[[], None] = lambda: None
        self._failing = failing
        self._thread = CallThread().start("mailq-store")
        self._loop = asyncio.get_running_loop()
        self._marked: dict[Claim, None] = {}
        self._written: asyncio.Future[None] = self._loop.create_future()
        self._writer: asyncio.Task[None] | None = None

    @property
    def flushed(self) -> bool:
        return self._writer is None

    async def call(self, function: Callable[[], T]) -> T:
        """Run a store operation off the loop, and keep track of outages."""
        try:
            return await self._thread.call(function)
        except StoreError as error:
            self.trouble_seen = time.monotonic()
            if not self.trouble:
                self.trouble_since = self.trouble_seen
                log.error("%s; waiting for the store", error)
            self.trouble = error
            raise

    async def claim(self, queue: str, lane: str, allowance: Capacity, handler: Handler | None) -> list[Claim]:
        def work() -> list[Record]:
            records = self.store.claim(queue, lane, allowance.jobs, self.lease, allowance.min_priority)
            if records and handler:
                handler.claimed(lane, records)
            return records

        records = await self.call(work)
        if records and self.flushed:
            self.recovered()
        claims = []
        for record in records:
            claim = self.held.get(record.id)
            if claim and claim.record.state == "running":
                # We lost it and won it back while it still ran here: let that run finish under the new token.
                claim.token, claim.lease = record.token, record.lease
            else:
                self.held[record.id] = claim = Claim(self, record)
                claims.append(claim)
        return claims

    def recovered(self) -> None:
        """Note that the store has answered."""
        if self.trouble:
            log.info("the store is back")
            self.trouble, self.calm_from = None, self.store.now() + self.lease

    def mark(self, claim: Claim) -> asyncio.Future[None]:
        """Write the claim's record with the next batch. The future is shared: shield it before awaiting."""
        self._marked[claim] = None
        self._writer = self._writer or self._loop.create_task(self._write_all())
        return self._written

    def renew(self) -> None:
        soon = self.store.now() + self.lease * 2 // 3
        for claim in self.held.values():
            if 0 < claim.lease < soon and claim.record.state == "running":
                self.mark(claim)

    async def flush(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)

    def close(self) -> None:
        if self._writer:
            self._writer.cancel()
        self._thread.close()

    async def _write_all(self) -> None:
        try:
            while self._marked:
                await asyncio.sleep(0)  # lets the jobs that ended together be written together
                claims, written = list(self._marked), self._written
                self._marked, self._written = {}, self._loop.create_future()
                await self._write(claims)
                written.set_result(None)
        finally:
            self._writer = None
        self.on_flushed()

    async def _write(self, claims: list[Claim]) -> None:
        token, lease, pause = new_token(), self.store.now() + self.lease, 0.05
        records = [
            replace(claim.record, token=claim.token, lease=lease if claim.record.state == "running" else 0)
            for claim in claims
        ]
        failed = [record for record in records if record.state == "failed"]

        def work() -> set[str]:
            if failed:
                self._announce(failed)
                failed.clear()
            return self.store.update(records, token, durable=False)

        while True:
            try:
                refused = await self.call(work)
                break
            except StoreError:  # retry the write, never the job
                await asyncio.sleep(pause := min(pause * 2, 1))
        self.recovered()
        for claim, record in zip(claims, records, strict=True):
            if record.id not in refused:
                claim.token, claim.lease = token, record.lease
            elif claim.token != record.token:  # won back meanwhile
                self.mark(claim)
                continue
            elif claim.lease:
                claim.lease = 0
                log.warning("job %s: its lease was lost, so this worker's result is refused", record.id)
            if record.state != "running" and self.held.get(record.id) is claim:
                del self.held[record.id]

    def _announce(self, failed: list[Record]) -> None:
        try:
            self._failing(failed)
        except StoreError:
            raise
        except Exception:  # the results matter more
            log.exception("can't raise an alert")
