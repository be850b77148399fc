"""Wakes the workers of a local store at once, through a named pipe beside it."""

from __future__ import annotations

import os
import select
import stat
import threading
from contextlib import suppress
from pathlib import Path

# Opened for reading too, so that neither side ever blocks or gets SIGPIPE.
_FLAGS = os.O_RDWR | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


class Notifier:
    """Only a hint: where there is no pipe, or a notification is missed, workers find the job at their next poll."""

    def __init__(self, path: Path, mode: int) -> None:
        self._path, self._mode = str(path), mode
        self._pipe: int | None = None
        self._owner = 0
        self._woken = threading.Event()

    def notify(self) -> None:
        if not os.access(self._path, os.W_OK):  # no worker is waiting; a failing open would cost more
            return
        with suppress(OSError):
            pipe = os.open(self._path, _FLAGS)
            try:
                if stat.S_ISFIFO(os.fstat(pipe).st_mode):
                    os.write(pipe, b".")
            finally:
                os.close(pipe)

    def wake(self) -> None:
        self._woken.set()
        if self._pipe is not None:
            with suppress(OSError):
                os.write(self._pipe, b".")

    def wait(self, seconds: float) -> None:
        try:
            pipe = self._listen()
            poll = select.poll()
            poll.register(pipe, select.POLLIN)
            if poll.poll(0 if self._woken.is_set() else seconds * 1000):
                os.read(pipe, 65536)
        except BlockingIOError:  # another worker read it first
            pass
        except (OSError, AttributeError):  # no named pipes here
            self._woken.wait(seconds)
        self._woken.clear()

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None
            if self._owner == os.getpid():
                # A pipe left in an app's folder trips up tools that copy it. Other workers make it again.
                with suppress(OSError):
                    os.unlink(self._path)

    def _listen(self) -> int:
        if self._pipe is not None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._pipe), os.stat(self._path)):
                    return self._pipe
            stale, self._pipe = self._pipe, None
            os.close(stale)
        with suppress(FileExistsError):
            os.mkfifo(self._path, self._mode)
            os.chmod(self._path, self._mode)
        if not stat.S_ISFIFO(os.lstat(self._path).st_mode):
            raise OSError(f"{self._path} is not a pipe")
        self._pipe, self._owner = os.open(self._path, _FLAGS), os.getpid()
        return self._pipe
