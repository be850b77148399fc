"""Group commit for coroutines: what gathers while one blocking call runs goes together in the next."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from mailq.threads import to_thread

T = TypeVar("T")
R = TypeVar("R")


class Gatherer(Generic[T, R]):
    """For one event loop."""

    def __init__(self, call: Callable[[list[T]], R]) -> None:
        self._call, self._calling = call, asyncio.Lock()
        self._items: list[T] = []
        self._next: asyncio.Future[R] | None = None

    async def add(self, item: T) -> tuple[R, int]:
        """Returns the result of the call that took the item, and the item's place in that call."""
        place = len(self._items)
        self._items.append(item)
        self._next = self._next or asyncio.ensure_future(self._run())
        return await asyncio.shield(self._next), place

    async def _run(self) -> R:
        async with self._calling:
            items, self._items, self._next = self._items, [], None
            return await to_thread(self._call, items)
