"""The event loop of a worker's process, which async handlers share but can neither end nor hold up."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

MOST_THREADS = 500
FAREWELL = 2  # seconds for the tasks that handlers left behind


class _Threads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. The usual one has a handful of threads, for which mail would wait behind slow
    jobs, and it keeps the process alive for a call whose job has timed out."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._free, self._unborn = threading.Semaphore(0), threading.Semaphore(MOST_THREADS)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        if not self._free.acquire(blocking=False) and self._unborn.acquire(blocking=False):
            threading.Thread(target=self._serve, name="mailq-to-thread", daemon=True).start()
        self._calls.put((partial(function, *args, **kwargs), future))
        return future

    def _serve(self) -> None:
        while True:
            _call(*self._calls.get())
            self._free.release()


def _call(function: Callable[[], T], future: Future[T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    loop = _new_loop()
    loop.set_default_executor(_Threads())
    task = loop.create_task(main)
    try:
        while not task.done():
            with suppress(SystemExit):  # asyncio lets it out of any task; the handler that awaits that one gets it too
                loop.run_until_complete(task)
        return task.result()
    finally:
        if left := [other for other in asyncio.all_tasks(loop) if other.cancel()]:
            loop.run_until_complete(asyncio.wait(left, timeout=FAREWELL))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
