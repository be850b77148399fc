"""Renews this worker's leases, and makes the jobs of dead workers due again."""

from __future__ import annotations

import logging
import time

from mailq.jobs.operations import edit
from mailq.jobs.store import Query
from mailq.jobs.transitions import rescued
from mailq.worker.completer import Completer, StoreClient

log = logging.getLogger("mailq")


class LeaseKeeper:
    def __init__(self, client: StoreClient, completer: Completer) -> None:
        self._client, self._completer, self._lease_ms = client, completer, completer.lease_ms

    def renew(self) -> None:
        now = self._client.store.now()
        for claim in self._completer.held.values():
            # One that ends too late was taken by a clock that has since been put right.
            fresh = now + self._lease_ms * 2 // 3 <= claim.lease <= now + self._lease_ms * 2
            if claim.lease and not fresh and claim.record.state == "running":
                self._completer.schedule(claim)

    def rescue(self) -> int:
        """Blocks. Returns how many jobs are due again."""
        client, held, now = self._client, self._completer.held, self._client.store.now()
        # After an outage, the other workers get one lease to write their results.
        if client.error or time.monotonic() < client.recovered_at + self._lease_ms / 1000:
            return 0
        expired = Query(states=["running"], lease_before=now)
        ids = edit(client.store, expired, lambda job, _: None if job.id in held else rescued(job, self._lease_ms, now))
        if ids:
            log.warning("%d jobs are due again: their worker's lease ran out", len(ids))
        return len(ids)
