"""The worker's side of one child process."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mailq.jobs.definition import Call
from mailq.jobs.outcome import Outcome, stopped
from mailq.worker.executors import wire


class ChildProcess(asyncio.Protocol):
    _transport: asyncio.Transport | None = None

    def __init__(self, command: Sequence[str]) -> None:
        """Starts `command`, with the numbers of its channel and lifeline as two more arguments."""
        self.idle_since = 0.0
        self.usable, self.started = True, False
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._answer: asyncio.Future[Outcome] = self._loop.create_future()
        self._ending: asyncio.Task[None] | None = None
        self._hung_up = asyncio.Event()
        self._channel, their_channel = socket.socketpair()
        their_lifeline, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb", buffering=0)  # noqa: SIM115
        theirs = (their_channel.fileno(), their_lifeline)
        try:
            self._process = subprocess.Popen(
                [*command, *map(str, theirs)], stdin=subprocess.DEVNULL, pass_fds=theirs, start_new_session=True
            )
        except OSError:
            self._channel.close()
            self._lifeline.close()
            raise
        finally:
            their_channel.close()
            os.close(their_lifeline)

    async def ready(self) -> Outcome:
        """`done` once it has imported the jobs; otherwise why it could not."""
        self._transport, _ = await self._loop.create_unix_connection(lambda: self, sock=self._channel)
        ready = await self._answer
        self.started = True
        return ready

    def run(self, name: str, call: Call) -> asyncio.Future[Outcome]:
        assert self._transport
        self._answer = self._loop.create_future()
        self._transport.write(wire.frame((name, call)))
        return self._answer

    def end(self, wait_s: float = 0) -> asyncio.Task[None]:
        """Give it that long to exit by itself, then kill it and all that it started."""
        self.usable = False
        self._ending = self._ending or self._loop.create_task(self._end(wait_s))
        return self._ending

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) >= wire.HEADER + int.from_bytes(self._buffer[: wire.HEADER]):
            outcome = wire.answers.decode(self._buffer[wire.HEADER :])
            self._buffer.clear()
            if not self._answer.done():
                self._answer.set_result(outcome)

    def connection_lost(self, exc: Exception | None) -> None:
        self._hung_up.set()
        self.end()

    async def _end(self, wait_s: float) -> None:
        if wait_s and self._transport and not self._transport.is_closing():
            self._transport.write_eof()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hung_up.wait(), wait_s)
        _kill_descendants(self._process.pid)  # not yet reaped, so the number is still its own
        self._lifeline.close()
        (self._transport or self._channel).close()
        while (status := self._process.poll()) is None:
            await asyncio.sleep(0.002)
        if not self._answer.done():
            self._answer.set_result(stopped("error", _cause_of_death(status)))


def _kill_descendants(pid: int) -> None:
    """Its process group and, where /proc tells of them, the descendants that left the group."""
    links = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (path / "stat").read_bytes().rpartition(b")")[2].split()
            links[int(path.name)] = {int(parent), int(session)}
    family = {pid}
    while more := {other for other, above in links.items() if other not in family and above & family}:
        family |= more
    for target in (-pid, *family):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    if -status == signal.SIGKILL:
        return "its process was killed (signal 9), perhaps for want of memory"
    return f"its process died of signal {-status} ({signal.strsignal(-status)})"
