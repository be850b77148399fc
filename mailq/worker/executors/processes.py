"""Starts children when jobs wait for one, reuses them, and ends those that are long idle."""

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
from mailq.worker.deadlines import Deadlines
from mailq.worker.executors.child_process import Child

IDLE = 60.0  # seconds without a job after which a child ends
STARTUP = 120  # seconds that it may take to import the jobs
FAREWELL = 2  # seconds that it gets to run its exit handlers
AT_ONCE = max(4, os.cpu_count() or 0)  # children starting together for one queue; twice as many for all
PATIENCE = 0.05  # a start is costly, so a job first waits this long for a child to come free

Waiter = asyncio.Future[Child | Outcome]


class ProcessPool:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._loop = asyncio.get_running_loop()
        self._deadlines = Deadlines()
        self._children: set[Child] = set()
        self._idle: list[Child] = []  # the longest idle first
        self._lines: dict[str, deque[Waiter]] = {}  # jobs that wait for a child, by queue
        self._tasks: set[asyncio.Task[Any]] = set()
        self._jobs = self._starting = 0

    async def run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome:
        self._jobs += 1
        try:
            return await self._run(definition, call, timeout, queue)
        finally:
            self._jobs -= 1

    async def _run(self, definition: Definition, call: Call, timeout: float, queue: str) -> Outcome:
        child = await self._take(queue)
        while isinstance(child, Child) and not child.usable:  # it died between jobs
            self._end(child)
            child = await self._take(queue)
        if isinstance(child, Outcome):
            return child
        answer = child.run(definition.name, call)
        try:
            return await self._deadlines.limit(timeout, answer)
        finally:
            if answer.cancelled() or not child.usable:
                self._end(child)
            else:
                self._offer(child, queue)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        endings = [child.end(FAREWELL if child in self._idle else 0) for child in self._children]
        await asyncio.gather(*self._tasks, *endings, return_exceptions=True)

    async def _take(self, queue: str) -> Child | Outcome:
        if self._idle:
            return self._idle.pop()
        if not self._tasks:
            self._spawn(self._retire())
        if queue not in self._lines:
            self._lines[queue] = deque()
            self._spawn(self._staff(queue))
        waiter: Waiter = self._loop.create_future()
        self._lines[queue].append(waiter)
        return await waiter

    def _offer(self, child: Child, queue: str) -> None:
        """To its own queue first, so that a queue of slow jobs can't take over the children of a quick one."""
        crowd = self._lines if len(self._lines) > AT_ONCE else ()  # too many to start children for each
        if not (self._serve(queue, child) or any(self._serve(other, child) for other in crowd)):
            child.idle_since = time.monotonic()
            self._idle.append(child)

    def _serve(self, queue: str, outcome: Child | Outcome) -> bool:
        line = self._lines.get(queue)
        while line:
            if not (waiter := line.popleft()).done():
                waiter.set_result(outcome)
                return True
        return False

    async def _staff(self, queue: str) -> None:
        """Find children for the jobs of one queue, until none waits."""
        line = self._lines[queue]
        try:
            while line:
                overdue = list(line)
                if self._children or self._starting:
                    await asyncio.sleep(PATIENCE)
                while self._idle and self._serve(queue, self._idle[-1]):
                    self._idle.pop()
                wanted = max(min(sum(not waiter.done() for waiter in overdue), AT_ONCE, self._room()), 0)
                self._starting += wanted
                await asyncio.gather(*(self._start(queue) for _ in range(wanted)))
                while line and line[0].done():  # cancelled
                    line.popleft()
        finally:
            del self._lines[queue]

    def _room(self) -> int:
        """How many more children may start now. There are never more of them than jobs."""
        ready = sum(child.usable and child.greeted for child in self._children)
        return min(2 * AT_ONCE, self._jobs - ready) - self._starting

    async def _start(self, queue: str) -> None:
        try:
            self._children.add(child := Child(self._command))
            greeting = await self._deadlines.limit(STARTUP, child.greeting())
        except OSError as error:  # out of processes, memory or files, which is not the job's fault
            reason = f"can't start a child process: {error}"
            self._serve(queue, Outcome("retry", error=reason, note=reason, after=5))
            return
        finally:
            self._starting -= 1
        if greeting.kind == "done":
            self._offer(child, queue)
            return
        self._end(child)
        words = "a child process could not import --app: "
        failure = replace(greeting, kind="error", error=f"{words}{greeting.error}", note=words + greeting.note)
        self._serve(queue, failure)

    async def _retire(self) -> None:
        while True:
            await asyncio.sleep(IDLE / 4)
            while self._idle and self._idle[0].idle_since < time.monotonic() - IDLE:
                self._end(self._idle.pop(0), FAREWELL)

    def _end(self, child: Child, patience: float = 0) -> None:
        child.end(patience).add_done_callback(lambda _: self._children.discard(child))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
