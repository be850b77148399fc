"""A few connections, opened on demand, shared by threads and never carried over a fork."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)

_pools: weakref.WeakSet[ConnectionPool[Any]] = weakref.WeakSet()
_emptied: list[ConnectionPool[Any]] = []
_forking = threading.Lock()
_connecting: set[threading.Event] = set()


class ConnectionPool(Generic[C]):
    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self._connect, self._size = connect, size
        self._idle: list[C] = []
        self._reset()
        with _forking:
            _pools.add(self)

    def take(self, seconds: float | None = None) -> C:
        """A connection for this thread alone, until `give` or `drop`. Raises `queue.Empty` after `seconds`."""
        if self._pid != os.getpid():  # forked by a server that runs no fork hooks
            self.close()
            self._reset()
        self._await_permit(seconds)
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            with self._opening():
                return self._connect()
        except BaseException:
            self._permits.put(None)
            raise

    def give(self, connection: C) -> None:
        self._idle.append(connection)
        self._permits.put(None)

    def drop(self, connection: C) -> None:
        with suppress(Exception):
            connection.close()
        self._permits.put(None)

    def close(self) -> None:
        """Close the idle connections."""
        with suppress(IndexError):
            while connection := self._idle.pop():
                with suppress(Exception):
                    connection.close()

    @contextmanager
    def _opening(self) -> Iterator[None]:
        _connecting.add(done := threading.Event())
        try:
            yield
        finally:
            _connecting.discard(done)
            done.set()

    def _await_permit(self, seconds: float | None = None) -> None:
        # Without this lock, a thread that asks again at once would take back its permit before a waiting one woke.
        started = time.monotonic()
        if not self._queueing.acquire(timeout=-1 if seconds is None else seconds):
            raise Empty
        try:
            self._permits.get(True, seconds and max(started + seconds - time.monotonic(), 0))
        finally:
            self._queueing.release()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._queueing = threading.Lock()
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._permits.put(None)


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds its parent's locks, and can lose writes.
    _forking.acquire()
    for pool in list(_pools):
        if pool._pid == os.getpid():
            for _ in range(pool._size):
                pool._await_permit()
            pool.close()
            _emptied.append(pool)


def _after_fork(in_child: bool) -> None:
    while _emptied:
        pool = _emptied.pop()
        if in_child:
            pool._reset()
        else:
            for _ in range(pool._size):
                pool._permits.put(None)
    _forking.release()


def _after_fork_in_child() -> None:
    if _forking.locked():
        _after_fork(in_child=True)


@atexit.register
def _close_all() -> None:
    # OpenSSL frees its state at exit, and crashes a daemon thread that is still setting up TLS.
    deadline = time.monotonic() + 1
    for done in _connecting.copy():
        done.wait(max(deadline - time.monotonic(), 0))
    # Python would not close them, and SQLite moves its log into its file only when the last one is closed.
    for pool in list(_pools):
        if pool._pid == os.getpid():
            pool.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=_after_fork_in_child,
    )
