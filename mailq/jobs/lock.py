"""A lock between processes, kept in the store. It is a lease, so one whose holder dies comes free."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from mailq.errors import StoreError
from mailq.jobs.record import new_token
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store

LEASE_MS = 10_000
POLL_S = 0.05


class Lease(NamedTuple):
    holder: str
    until: int


class Lock:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._holder, self._until = store, name, new_token(), 0
        self._leases = SharedValue("lock:", Lease, keep_ms=100 * LEASE_MS)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, name="mailq-lock", daemon=True)

    def __enter__(self) -> Lock:
        while not self._write(take=True):
            time.sleep(POLL_S)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(StoreError):  # it then runs out
            self._leases.edit(self._store, lambda old: None if self._is_mine(old) else old, self._name)

    def check(self) -> None:
        """Call before each write that the lock guards: a process that was stopped for long may have lost it."""
        if self._until - self._store.now() < LEASE_MS / 2 and not self._write(take=False):
            raise StoreError(f"this run stalled, and another took over {self._name}; run it again")

    def _keep(self) -> None:
        while not self._released.wait(LEASE_MS / 4000):
            with suppress(StoreError):
                self._write(take=False)

    def _write(self, take: bool) -> bool:
        def change(old: Lease | None) -> Lease | None:
            now = self._store.now()
            # A lease that reaches too far was written by a clock that was ahead.
            free = not old or not now < old.until < now + 10 * LEASE_MS
            return Lease(self._holder, now + LEASE_MS) if self._is_mine(old) or (take and free) else old

        lease = self._leases.edit(self._store, change, self._name)
        self._until = lease.until if lease and self._is_mine(lease) else 0
        return bool(self._until)

    def _is_mine(self, lease: Lease | None) -> bool:
        return lease is not None and lease.holder == self._holder
