"""The store as relays see it: opened only by those that need it."""

from __future__ import annotations

from typing import Protocol

from mailq.jobs.store import Store


class Storage(Protocol):
    @property
    def store(self) -> Store: ...

    def store_if_any(self) -> Store | None:
        """None where using it would create it."""
