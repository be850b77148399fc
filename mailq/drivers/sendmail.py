"""Hands mail to a local sendmail program."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from typing import IO

from mailq.drivers.base import WITHDRAWN, Fate, Kind, Parcel

# Programs disagree on which status is temporary (msmtp gives 69 for a 451), so any other is retried.
_EXITS = {
    0: Kind.ACCEPTED,
    64: Kind.REFUSED,  # EX_USAGE
    65: Kind.REFUSED,  # EX_DATAERR
    67: Kind.REFUSED,  # EX_NOUSER
    68: Kind.REFUSED,  # EX_NOHOST
    77: Kind.DOUBTFUL,  # EX_NOPERM
    78: Kind.DOUBTFUL,  # EX_CONFIG
}
_ADVICE = (
    "Set MAIL_HOST to use an SMTP server, or MAIL_SENDMAIL_PATH to the program."
    " For development, run `mailq inbox` or set MAIL_DRIVER=log"
)


class SendmailDriver:
    def __init__(self, path: str | None, processes: int, timeout: float) -> None:
        self._path, self._timeout = path, timeout
        self._slots = asyncio.Semaphore(processes)
        self._waiting: set[Parcel] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def where(self) -> str:
        return f"sendmail ({self._program() or 'not found'})"

    def submit(self, parcel: Parcel) -> None:
        self._waiting.add(parcel)
        task = asyncio.create_task(self._deliver(parcel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def withdraw(self) -> None:
        for parcel in self._waiting:
            parcel.finish_all(WITHDRAWN)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _program(self) -> str | None:
        folders = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/usr/lib"])
        return self._path or shutil.which("sendmail", path=folders)

    async def _deliver(self, parcel: Parcel) -> None:
        async with self._slots:
            self._waiting.remove(parcel)
            program = self._program()
            if not parcel.wanted():
                fate = WITHDRAWN
            elif not program:
                fate = Fate(Kind.DOWN, f"no sendmail found on PATH, in /usr/sbin or in /usr/lib. {_ADVICE}")
            else:
                try:
                    # A file, not a pipe: were we killed while writing, sendmail would send the half it had.
                    with tempfile.TemporaryFile() as message, tempfile.TemporaryFile() as output:
                        message.writelines(chunk.replace(b"\r\n", b"\n") for chunk in parcel.content)
                        message.seek(0)
                        fate = await self._run(program, parcel, message, output)
                except OSError as error:
                    fate = Fate(Kind.DOWN, f"can't run {program}: {error.strerror}. {_ADVICE}")
                except ValueError as error:
                    fate = Fate(Kind.REFUSED, f"can't pass these addresses to sendmail: {error}", particular=True)
            parcel.finish_all(fate)
            await parcel.recorded

    async def _run(self, program: str, parcel: Parcel, message: IO[bytes], output: IO[bytes]) -> Fate:
        parcel.handed_over = True
        process = await asyncio.create_subprocess_exec(
            *(program, "-i", "-f", parcel.sender, "--", *parcel.recipients),
            stdin=message,
            stdout=output,
            stderr=output,
            start_new_session=True,  # out of reach of the worker's Ctrl-C
        )
        try:
            async with asyncio.timeout(self._timeout):
                status = await process.wait()
            kind = Kind.UNKNOWN if status < 0 else _EXITS.get(status, Kind.DEFERRED)
            what = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        except TimeoutError:
            status, kind, what = None, Kind.UNKNOWN, f"did not finish within {self._timeout:g} s (MAIL_TIMEOUT)"
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        output.seek(0)
        said = " ".join(output.read(1000).decode(errors="replace").split())
        reply = f"sendmail {what}" + (f": {said}" if said else "")
        return Fate(kind, reply, particular=status in (65, 67, 68), whole=status in (64, 65, 77, 78))
