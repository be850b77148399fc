"""Hands mail to a local sendmail program."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from typing import IO

from mailq.drivers.base import WITHDRAWN, DeliveryStatus, RecipientResult, Submission

# Programs disagree on which status is temporary (msmtp gives 69 for a 451), so any other is retried.
_EXITS = {
    0: DeliveryStatus.ACCEPTED,
    64: DeliveryStatus.REFUSED,  # EX_USAGE
    65: DeliveryStatus.REFUSED,  # EX_DATAERR
    67: DeliveryStatus.REFUSED,  # EX_NOUSER
    68: DeliveryStatus.REFUSED,  # EX_NOHOST
    77: DeliveryStatus.DOUBTFUL,  # EX_NOPERM
    78: DeliveryStatus.DOUBTFUL,  # EX_CONFIG
}
_ADVICE = (
    "Set MAIL_HOST to use an SMTP server, or MAIL_SENDMAIL_PATH to the program."
    " For development, run `mailq inbox` or set MAIL_DRIVER=log"
)


class SendmailDriver:
    def __init__(self, path: str | None, processes: int, timeout: float) -> None:
        self._path, self._timeout = path, timeout
        self._slots = asyncio.Semaphore(processes)
        self._waiting: set[Submission] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def where(self) -> str:
        return f"sendmail ({self._program() or 'not found'})"

    def submit(self, submission: Submission) -> None:
        self._waiting.add(submission)
        task = asyncio.create_task(self._deliver(submission))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def withdraw(self) -> None:
        for submission in self._waiting:
            submission.finish_all(WITHDRAWN)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _program(self) -> str | None:
        folders = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/usr/lib"])
        return self._path or shutil.which("sendmail", path=folders)

    async def _deliver(self, submission: Submission) -> None:
        async with self._slots:
            self._waiting.remove(submission)
            program = self._program()
            if not submission.wanted():
                result = WITHDRAWN
            elif not program:
                result = RecipientResult(
                    DeliveryStatus.DOWN, f"no sendmail found on PATH, in /usr/sbin or in /usr/lib. {_ADVICE}"
                )
            else:
                try:
                    # A file, not a pipe: were we killed while writing, sendmail would send the half it had.
                    with tempfile.TemporaryFile() as message, tempfile.TemporaryFile() as output:
                        message.writelines(chunk.replace(b"\r\n", b"\n") for chunk in submission.content)
                        message.seek(0)
                        result = await self._run(program, submission, message, output)
                except OSError as error:
                    result = RecipientResult(DeliveryStatus.DOWN, f"can't run {program}: {error.strerror}. {_ADVICE}")
                except ValueError as error:
                    result = RecipientResult(
                        DeliveryStatus.REFUSED, f"can't pass these addresses to sendmail: {error}", particular=True
                    )
            submission.finish_all(result)
            await submission.recorded

    async def _run(
        self, program: str, submission: Submission, message: IO[bytes], output: IO[bytes]
    ) -> RecipientResult:
        submission.handed_over = True
        process = await asyncio.create_subprocess_exec(
            *(program, "-i", "-f", submission.sender, "--", *submission.recipients),
            stdin=message,
            stdout=output,
            stderr=output,
            start_new_session=True,  # out of reach of the worker's Ctrl-C
        )
        try:
            async with asyncio.timeout(self._timeout):
                status = await process.wait()
            kind = DeliveryStatus.UNKNOWN if status < 0 else _EXITS.get(status, DeliveryStatus.DEFERRED)
            what = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        except TimeoutError:
            status, kind, what = (
                None,
                DeliveryStatus.UNKNOWN,
                f"did not finish within {self._timeout:g} s (MAIL_TIMEOUT)",
            )
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        output.seek(0)
        said = " ".join(output.read(1000).decode(errors="replace").split())
        reply = f"sendmail {what}" + (f": {said}" if said else "")
        return RecipientResult(kind, reply, particular=status in (65, 67, 68), whole=status in (64, 65, 77, 78))
