"""A pool of child processes, in which a timeout can stop a handler and a crash harms no other job."""

from __future__ import annotations

import asyncio
import os
import time
from collections import deque
from collections.abc import Coroutine, Sequence
from typing import Any

from msgspec.structs import replace

from mailq.jobs.definition import Call, Definition
from mailq.jobs.outcome import Outcome
from mailq.worker.executors.child_process import ChildProcess
from mailq.worker.executors.handlers import OnStart, Pool
from mailq.worker.executors.timeouts import with_timeout

IDLE_S = 60.0  # seconds without a job after which a child ends
STARTUP_S = 120  # seconds that it may take to import the jobs
EXIT_WAIT_S = 2  # seconds that it gets to run its exit handlers
AT_ONCE = max(4, os.cpu_count() or 0)  # children starting together for one queue; twice as many for all
START_DELAY_S = 0.05  # a start is costly, so a job first waits this long for a child to come free

Waiter = asyncio.Future[ChildProcess | Outcome]


class ProcessPool(Pool):
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._loop = asyncio.get_running_loop()
        self._children: set[ChildProcess] = set()
        self._idle: list[ChildProcess] = []  # the longest idle first
        self._waiting: dict[str, deque[Waiter]] = {}  # jobs that wait for a child, by queue
        self._tasks: set[asyncio.Task[Any]] = set()
        self._jobs = self._starting = 0

    async def run(self, definition: Definition, call: Call, timeout_s: float, on_start: OnStart) -> Outcome:
        self._jobs += 1
        try:
            return await self._run(definition, call, timeout_s, on_start)
        finally:
            self._jobs -= 1

    async def _run(self, definition: Definition, call: Call, timeout_s: float, on_start: OnStart) -> Outcome:
        queue = call.queue
        child = await self._take(queue)
        while isinstance(child, ChildProcess) and not child.usable:  # it died between jobs
            self._end(child)
            child = await self._take(queue)
        if isinstance(child, Outcome):
            return child
        answer = child.run(definition.name, call)
        on_start()
        try:
            return await with_timeout(timeout_s, answer)
        finally:
            if answer.cancelled() or not child.usable:
                self._end(child)
            else:
                self._offer(child, queue)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        endings = [child.end(EXIT_WAIT_S if child in self._idle else 0) for child in self._children]
        await asyncio.gather(*self._tasks, *endings, return_exceptions=True)

    async def _take(self, queue: str) -> ChildProcess | Outcome:
        if self._idle:
            return self._idle.pop()
        if not self._tasks:
            self._spawn(self._retire())
        if queue not in self._waiting:
            self._waiting[queue] = deque()
            self._spawn(self._dispatch(queue))
        waiter: Waiter = self._loop.create_future()
        self._waiting[queue].append(waiter)
        return await waiter

    def _offer(self, child: ChildProcess, queue: str) -> None:
        """To its own queue first, so that a queue of slow jobs can't take over the children of a quick one."""
        others = self._waiting if len(self._waiting) > AT_ONCE else ()  # too many to start children for each
        if not (self._serve(queue, child) or any(self._serve(other, child) for other in others)):
            child.idle_since = time.monotonic()
            self._idle.append(child)

    def _serve(self, queue: str, outcome: ChildProcess | Outcome) -> bool:
        waiting = self._waiting.get(queue)
        while waiting:
            if not (waiter := waiting.popleft()).done():
                waiter.set_result(outcome)
                return True
        return False

    async def _dispatch(self, queue: str) -> None:
        """Find children for the jobs of one queue, until none waits."""
        waiting = self._waiting[queue]
        try:
            while waiting:
                overdue = list(waiting)
                if self._children or self._starting:
                    await asyncio.sleep(START_DELAY_S)
                while self._idle and self._serve(queue, self._idle[-1]):
                    self._idle.pop()
                wanted = max(min(sum(not waiter.done() for waiter in overdue), AT_ONCE, self._room()), 0)
                self._starting += wanted
                await asyncio.gather(*(self._start(queue) for _ in range(wanted)))
                while waiting and waiting[0].done():  # cancelled
                    waiting.popleft()
        finally:
            del self._waiting[queue]

    def _room(self) -> int:
        """How many more children may start now. There are never more of them than jobs."""
        ready = sum(child.usable and child.started for child in self._children)
        return min(2 * AT_ONCE, self._jobs - ready) - self._starting

    async def _start(self, queue: str) -> None:
        try:
            self._children.add(child := ChildProcess(self._command))
            ready = await with_timeout(STARTUP_S, child.ready())
        except OSError as error:  # out of processes, memory or files, which is not the job's fault
            reason = f"can't start a child process: {error}"
            self._serve(queue, Outcome("retry", error=reason, note=reason, after_s=5))
            return
        finally:
            self._starting -= 1
        if ready.kind == "done":
            self._offer(child, queue)
            return
        self._end(child)
        words = "a child process could not import --app: "
        failure = replace(ready, kind="error", error=f"{words}{ready.error}", note=words + ready.note)
        self._serve(queue, failure)

    async def _retire(self) -> None:
        while True:
            await asyncio.sleep(IDLE_S / 4)
            while self._idle and self._idle[0].idle_since < time.monotonic() - IDLE_S:
                self._end(self._idle.pop(0), EXIT_WAIT_S)

    def _end(self, child: ChildProcess, wait_s: float = 0) -> None:
        child.end(wait_s).add_done_callback(lambda _: self._children.discard(child))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
