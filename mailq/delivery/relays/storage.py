"""The store as relays see it: opened only by those that need it."""

from __future__ import annotations

from typing import Protocol

from mailq.jobs.store import Store

# Seconds to wait for a write, which then goes on alone: a caller of send() may hold the store's lock until it returns.
WRITE_WAIT_S = 2


class Storage(Protocol):
    @property
    def store(self) -> Store: ...

    def store_if_any(self) -> Store | None:
        """None where using it would create it."""
