"""Ends a blocking call on a socket whose server has fallen silent."""

from __future__ import annotations

import os
import socket
import threading
import time
from contextlib import suppress

TICK_S = 0.25


class SocketTimeout:
    """`with watch:` round each call. When time is up the socket is shut down, and `fired` is set."""

    def __init__(self, descriptor: int, seconds: float) -> None:
        # A descriptor of its own, since the library may close the other at any moment and the number be reused.
        self.socket = socket.socket(fileno=socket.dup(descriptor))
        self.fired = False
        self._seconds = self._left = seconds
        self._pid = os.getpid()

    def __enter__(self) -> None:
        self._left = self._seconds
        _watched.add(self)
        if self._pid not in _patrolled:  # a thread does not survive a fork
            _patrolled.clear()
            _patrolled.add(self._pid)
            threading.Thread(target=_go_round, name="mailq-watchdog", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        _watched.discard(self)

    def tick(self) -> None:
        # Counted rather than read from a clock, so that a process which was itself suspended blames no server.
        self._left -= TICK_S
        if self._left < 0 and self._pid == os.getpid():
            self.fired = True
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


_watched: set[SocketTimeout] = set()
_patrolled: set[int] = set()  # this process, once its thread runs


def _go_round() -> None:
    while True:
        time.sleep(TICK_S)
        for watch in _watched.copy():
            watch.tick()
