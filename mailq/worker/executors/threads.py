"""Where plain (not async) handlers run, if not in child processes."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from mailq.jobs.calling import run_sync
from mailq.jobs.definition import Call, Definition
from mailq.jobs.outcome import Outcome
from mailq.worker.deadlines import Deadlines
from mailq.worker.thread import CallThread


class Pool(Protocol):
    async def run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome: ...

    async def close(self) -> None: ...


class ThreadPool:
    """A timeout ends the attempt, but nothing can stop the thread."""

    def __init__(self) -> None:
        self._idle: list[CallThread] = []
        self._deadlines = Deadlines()

    async def run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome:
        thread = self._idle.pop() if self._idle else CallThread().start("mailq-job")
        work = thread.call(partial(run_sync, definition, call))
        try:
            return await self._deadlines.limit(timeout, work)
        finally:
            if work.cancelled():  # still busy, and so of no use to another job
                thread.close()
            else:
                self._idle.append(thread)

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class CallerPool:
    """Runs handlers one by one on the thread that serves `thread`, with no timeout."""

    def __init__(self, thread: CallThread) -> None:
        self._thread = thread

    async def run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome:
        return await self._thread.call(partial(run_sync, definition, call, interruptible=True))

    async def close(self) -> None:
        """The thread is the caller's."""
