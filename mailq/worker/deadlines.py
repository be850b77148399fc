"""Timeouts for many short jobs, on one timer. `asyncio.timeout` sets and cancels a timer for each."""

from __future__ import annotations

import asyncio
import math
import time
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any

from mailq.jobs.outcome import Outcome, stopped

CLEANUP = 5.0  # seconds that a cancelled handler gets to clean up
ABANDON = "abandoned"  # the message of a cancellation that `abandonable` lets no handler refuse


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._watched: dict[asyncio.Task[Any], float] = {}
        self._strikes: dict[asyncio.Task[Any], int] = {}  # how often each overdue one was cancelled
        self._next = math.inf
        self._timer: asyncio.TimerHandle | None = None

    async def limit(self, seconds: float, work: Awaitable[Outcome]) -> Outcome:
        """Await `work`, and cancel it when the time is up."""
        task = asyncio.current_task(self._loop)
        assert task
        self._watched[task] = deadline = time.monotonic() + seconds
        if deadline < self._next:
            self._arm(deadline)
        try:
            outcome = await work
            if task not in self._strikes or outcome.kind == "done":
                return outcome
        except asyncio.CancelledError:
            if task not in self._strikes or task.cancelling() > self._strikes[task]:  # cancelled by someone else
                raise
        finally:
            del self._watched[task]
            for _ in range(self._strikes.pop(task, 0)):
                task.uncancel()
        return stopped("error", f"timed out after {seconds:g} s")

    def _arm(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next = deadline
        self._timer = self._loop.call_later(deadline - time.monotonic() + 0.001, self._strike)

    def _strike(self) -> None:
        now, self._next = time.monotonic(), math.inf
        for task in [task for task, deadline in self._watched.items() if deadline <= now]:
            task.cancel(ABANDON if task in self._strikes else None)
            self._watched[task], self._strikes[task] = now + CLEANUP, self._strikes.get(task, 0) + 1
        if self._watched:
            self._arm(min(self._watched.values()))


@types.coroutine
def abandonable(coroutine: Coroutine[Any, Any, object]) -> Generator[Any, Any, object]:
    """Like `await`, but `ABANDON` closes the coroutine, which is never resumed whatever it catches."""
    step: Callable[[Any], Any] = coroutine.send
    value: object = None
    while True:
        try:
            awaited = step(value)
        except StopIteration as stop:
            return stop.value
        try:
            step, value = coroutine.send, (yield awaited)
        except BaseException as error:
            if isinstance(error, GeneratorExit) or error.args == (ABANDON,):
                with suppress(Exception):
                    coroutine.close()
                raise
            step, value = coroutine.throw, error
