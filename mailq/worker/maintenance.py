"""What a worker does beside its jobs: schedules, alerts, pruning and reporting in."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Sequence

from mailq.errors import StoreError
from mailq.jobs import operations
from mailq.jobs.store import Store
from mailq.worker.completer import Ledger

# Blocks briefly, and returns the seconds until it is needed again: zero if it has more to do now.
Task = Callable[[], float]

PRUNE_EVERY = 600
BREATH = 0.02  # between the steps of a long chore, so that other writers get their turn

log = logging.getLogger("mailq")


class Chores:
    def __init__(self, ledger: Ledger, chores: Sequence[Task]) -> None:
        self._ledger, self._chores = ledger, chores

    def start(self) -> list[asyncio.Task[None]]:
        return [asyncio.create_task(self._repeat(chore)) for chore in self._chores]

    async def round(self) -> bool:
        """Do each once, now. True if that left none with more to do."""
        return all([await self._do(chore) for chore in self._chores])

    async def _repeat(self, chore: Task) -> None:
        while True:
            try:
                pause = await self._do(chore)
            except StoreError:  # already logged
                pause = 2
            await asyncio.sleep(max(pause, BREATH))

    async def _do(self, chore: Task) -> float:
        try:
            return await self._ledger.call(chore)
        except StoreError:
            raise
        except Exception:  # such as a stored value that was edited by hand; the jobs must go on
            log.exception("upkeep failed, and will be tried again")
            return 60


def pruning(store: Store, keep_seconds: float) -> Task:
    def prune() -> float:
        page = store.find(operations.prunable(store, keep_seconds))
        if page:
            store.delete(page)
        return 0 if len(page) == operations.PAGE else PRUNE_EVERY

    return prune
