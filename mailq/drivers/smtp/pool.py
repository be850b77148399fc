"""The SMTP driver: a line of parcels, and connections that are opened as it grows and kept for a while."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque

from mailq.drivers.base import WITHDRAWN, DeliveryStatus, RecipientResult, Submission
from mailq.drivers.smtp.connect import SmtpServer, Unreachable, connect
from mailq.drivers.smtp.connection import SmtpConnection
from mailq.drivers.smtp.session import SmtpSession

IDLE = 30.0  # seconds that an unused connection is kept
CAPPED = 30.0  # seconds to stay at fewer connections after the server refused one more

log = logging.getLogger("mailq")


class SmtpDriver:
    def __init__(self, server: SmtpServer, connections: int) -> None:
        self.overlap = True
        self._server, self._most = server, connections
        self._line: deque[Submission] = deque()
        self._carriers: set[asyncio.Task[None]] = set()
        self._sleepers: list[asyncio.Future[None]] = []
        self._open = 0
        self._connecting = 0
        self._capped_until = 0.0
        self._barriers: list[asyncio.Future[None]] = []  # left by connections that closed

    @property
    def where(self) -> str:
        return f"smtp {self._server}"

    def submit(self, submission: Submission) -> None:
        self._line.append(submission)
        self._dispatch()

    def put_back(self, submission: Submission) -> None:
        self._line.appendleft(submission)
        self._dispatch()

    def poll(self) -> Submission | None:
        while self._line:
            submission = self._line.popleft()
            if submission.wanted():
                return submission
            submission.finish_all(WITHDRAWN)
        return None

    def shrink(self) -> bool:
        self._capped_until = time.monotonic() + CAPPED
        return self._open > 1

    def withdraw(self) -> None:
        self._turn_away(WITHDRAWN)

    async def close(self) -> None:
        self.withdraw()
        for task in self._carriers:
            task.cancel()
        await asyncio.gather(*self._carriers, return_exceptions=True)

    def _turn_away(self, result: RecipientResult) -> None:
        while self._line:
            self._line.popleft().finish_all(result)

    def _dispatch(self) -> None:
        """Find a connection for the line: one that is idle, or else a new one."""
        while self._sleepers:
            if not (sleeper := self._sleepers.pop()).done():
                return sleeper.set_result(None)
        while (busy := self._open + self._connecting) < self._most and len(self._line) > self._connecting:
            # Until one login has worked, try no more: a wrong password must not lock the account.
            if busy and (not self._open or time.monotonic() < self._capped_until):
                return
            self._open_connection(None)

    def _open_connection(self, submission: Submission | None) -> None:
        self._connecting += 1
        task = asyncio.create_task(self._run_connection(submission))
        self._carriers.add(task)
        task.add_done_callback(self._carriers.discard)

    async def _run_connection(self, submission: Submission | None) -> None:
        """The life of one connection. `submission` is one that must be the first on it."""
        session = await self._connect(submission)
        if not session:
            return
        self._open += 1
        again = None
        try:
            submission = submission or self.poll()
            self._staff_others()
            while submission := submission or await self._next(session):
                if (again := await session.carry(submission)) or not session.usable():
                    break
                submission = None
            session.link.quit()
        except Exception as error:
            log.exception("the SMTP connection failed")
            for submission in session.in_hand:
                submission.finish_all(
                    RecipientResult(
                        DeliveryStatus.UNKNOWN if submission.handed_over else DeliveryStatus.DEFERRED, repr(error)
                    )
                )
        finally:
            self._open -= 1
            if session.in_hand:
                session.link.abort("closed")
            elif not session.link.lost:
                session.link.quit()
        if session.barrier and not session.barrier.done():
            self._barriers.append(session.barrier)
        if again:
            self._open_connection(again)
        self._staff_others()

    def _staff_others(self) -> None:
        if self._line:
            self._dispatch()

    async def _connect(self, submission: Submission | None) -> SmtpSession | None:
        try:
            link = await _reach(self._server)
        except Unreachable as error:
            link = None
            if submission:
                self._line.appendleft(submission)
            if self._open:  # a cap on connections, or a passing fault: those that are open carry on
                self._capped_until = time.monotonic() + CAPPED
            elif self._connecting == 1:
                self._turn_away(RecipientResult(DeliveryStatus.DOWN, str(error)))
        finally:
            self._connecting -= 1
        if not link:
            self._staff_others()
            return None
        return SmtpSession(link, self, self._server.timeout, self._barriers.pop() if self._barriers else None)

    async def _next(self, session: SmtpSession) -> Submission | None:
        """The next parcel, or None when this connection has been idle too long or has gone stale."""
        deadline = time.monotonic() + IDLE
        while session.usable():
            if submission := self.poll():
                return submission
            session.reused = True
            sleeper = asyncio.get_running_loop().create_future()
            self._sleepers.append(sleeper)
            try:
                async with asyncio.timeout(deadline - time.monotonic()):
                    await sleeper
            except TimeoutError:
                if sleeper in self._sleepers:
                    self._sleepers.remove(sleeper)
                break
        return None


async def _reach(server: SmtpServer, tries: int = 2) -> SmtpConnection:
    try:
        return await connect(server)
    except Unreachable as error:
        if not error.passing or tries == 1:
            raise
    except Exception as error:  # whatever it was, mail is waiting to hear
        log.exception("connecting to %s failed", server)
        raise Unreachable(f"can't connect to {server}: {type(error).__name__}") from None
    await asyncio.sleep(0.1)  # it may still be counting a connection that we closed
    return await _reach(server, tries - 1)
