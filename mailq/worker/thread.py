"""Runs blocking calls on one thread, in order, for an event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class CallThread:
    """Unlike an executor's, its thread never holds up the exit of the process, and a call costs half as much."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()

    def start(self, name: str) -> CallThread:
        threading.Thread(target=self.serve, name=name, daemon=True).start()
        return self

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((function, future))
        return future

    def close(self) -> None:
        self._calls.put(None)

    def serve(self) -> None:
        """Run calls on the current thread until `close`."""
        while item := self._calls.get():
            function, future = item
            try:
                result, error = function(), None
            except Exception as raised:
                result, error = None, raised
            with suppress(RuntimeError):  # the loop has closed
                future.get_loop().call_soon_threadsafe(_resolve, future, result, error)
            del item, function, future, result, error


async def apart(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, for a call that may hang: it is then left behind, and keeps nothing waiting."""
    thread = CallThread().start("mailq-apart")
    try:
        return await thread.call(function)
    finally:
        thread.close()


def _resolve(future: asyncio.Future[Any], result: object, error: Exception | None) -> None:
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
