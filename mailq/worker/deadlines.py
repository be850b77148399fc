"""Timeouts for many short jobs, on one timer. `asyncio.timeout` sets and cancels a timer for each."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from mailq.jobs.ending import Ending, stopped


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._watched: dict[asyncio.Task[Any], float] = {}
        self._next = math.inf
        self._timer: asyncio.TimerHandle | None = None

    async def limit(self, seconds: float, work: Awaitable[Ending]) -> Ending:
        """Await `work`, and cancel it when the time is up."""
        task = asyncio.current_task(self._loop)
        assert task
        self._watched[task] = deadline = time.monotonic() + seconds
        if deadline < self._next:
            self._arm(deadline)
        try:
            ending = await work
            if task in self._watched or ending.kind == "done":
                return ending
        except asyncio.CancelledError:
            if task in self._watched or task.uncancel():  # cancelled by someone else
                raise
        finally:
            self._watched.pop(task, None)
        return stopped("error", f"timed out after {seconds:g} s")

    def _arm(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next = deadline
        self._timer = self._loop.call_later(deadline - time.monotonic() + 0.001, self._strike)

    def _strike(self) -> None:
        now, self._next = time.monotonic(), math.inf
        for task in [task for task, deadline in self._watched.items() if deadline <= now]:
            del self._watched[task]
            task.cancel()
        if self._watched:
            self._arm(min(self._watched.values()))
