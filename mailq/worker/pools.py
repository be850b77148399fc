"""Where plain (not async) handlers run."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Protocol

from mailq.jobs.definition import Call, Definition
from mailq.jobs.ending import Ending, stopped
from mailq.jobs.plain import run_plain
from mailq.worker.thread import CallThread


class Pool(Protocol):
    async def run(self, definition: Definition, call: Call, timeout: float) -> Ending: ...

    async def close(self) -> None: ...


def timed_out(timeout: float) -> Ending:
    return stopped("error", f"timed out after {timeout:g} s")


class ThreadPool:
    """A timeout ends the attempt, but nothing can stop the thread."""

    def __init__(self) -> None:
        self._idle: list[CallThread] = []

    async def run(self, definition: Definition, call: Call, timeout: float) -> Ending:
        thread = self._idle.pop() if self._idle else CallThread().start("mailq-job")
        try:
            async with asyncio.timeout(timeout):
                ending = await thread.call(partial(run_plain, definition, call))
        except BaseException as error:
            thread.close()
            if isinstance(error, TimeoutError):
                return timed_out(timeout)
            raise
        self._idle.append(thread)
        return ending

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class CallerPool:
    """Runs handlers one by one on the thread that serves `thread`, with no timeout."""

    def __init__(self, thread: CallThread) -> None:
        self._thread = thread

    async def run(self, definition: Definition, call: Call, timeout: float) -> Ending:
        return await self._thread.call(partial(run_plain, definition, call, interruptible=True))

    async def close(self) -> None:
        """The thread is the caller's."""
