"""The one pool of threads on which blocking calls leave an event loop.

The standard executor has only a handful of threads, so mail would wait behind slow jobs. It also keeps the process
alive for a call that has timed out. These threads are daemons, start when none is idle, and end when long unused.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Calls = SimpleQueue[tuple[Callable[[], Any], Callable[[Any, BaseException | None], object]]]

IDLE_S = 60
THREAD_NAME = "mailq"

_idle: dict[Calls, None] = {}  # each idle thread's inbox


def to_thread(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, on any loop. If the caller is cancelled, the call is left to finish by itself."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    soon = future.get_loop().call_soon_threadsafe
    _start(partial(function, *arguments), lambda result, error: soon(_resolve, future, result, error))
    return future


class DaemonExecutor(ThreadPoolExecutor):
    """The same threads as a loop's default executor, which asyncio wants to be of this class."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        _start(partial(function, *args, **kwargs), partial(_resolve, future))
        return future


def _start(function: Callable[[], Any], report: Callable[[Any, BaseException | None], object]) -> None:
    try:
        calls, _ = _idle.popitem()
    except KeyError:
        calls = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=[calls], name=THREAD_NAME, daemon=True).start()
        except RuntimeError:  # Python starts no thread while it exits, and there may still be mail to send
            report(*_call(function))
            return
    calls.put((function, report))


def _serve(calls: Calls) -> None:
    while True:
        try:
            function, report = calls.get(timeout=IDLE_S)
        except Empty:
            with suppress(KeyError):  # a call has just chosen this thread
                del _idle[calls]
                return
            continue
        outcome = _call(function)
        _idle[calls] = None  # before the caller hears, so that its next call finds this thread
        with suppress(RuntimeError):  # the loop has closed
            report(*outcome)
        del function, report, outcome


def _call(function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return function(), None
    except BaseException as error:
        return None, error


def _resolve(future: asyncio.Future[Any] | Future[Any], result: object, error: BaseException | None) -> None:
    if future.done():
        return
    if error:
        future.set_exception(RuntimeError(error) if isinstance(error, StopIteration) else error)
    else:
        future.set_result(result)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
