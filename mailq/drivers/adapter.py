"""Makes a transport of any driver: limits its concurrency, checks the lease, and waits for each result to be stored."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from mailq.drivers.base import (
    WITHDRAWN,
    DeliveryStatus,
    Driver,
    RecipientResult,
    Results,
    Submission,
    Transport,
    Unreachable,
)

_ACCEPTED = RecipientResult(DeliveryStatus.ACCEPTED, "accepted")


class DriverAdapter(Transport):
    def __init__(self, driver: Driver, slots: int, timeout_s: float) -> None:
        self._driver, self._slots, self._timeout_s = driver, asyncio.Semaphore(slots), timeout_s
        self._waiting: set[Submission] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def where(self) -> str:
        return str(getattr(self._driver, "where", type(self._driver).__name__))

    def submit(self, submission: Submission) -> None:
        self._waiting.add(submission)
        self._tasks.add(task := asyncio.create_task(self._deliver(submission)))
        task.add_done_callback(self._tasks.discard)

    def withdraw(self) -> None:
        for submission in self._waiting:
            submission.finish_all(WITHDRAWN)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if close := getattr(self._driver, "close", None):
            await close()

    async def _deliver(self, submission: Submission) -> None:
        async with self._slots:
            self._waiting.remove(submission)
            if not submission.wanted():
                return submission.finish_all(WITHDRAWN)
            submission.handed_over = True
            submission.finish(await self._send(submission))
            await submission.recorded

    async def _send(self, submission: Submission) -> Results:
        answer: object
        try:
            async with asyncio.timeout(self._timeout_s) as limit:
                answer = await self._driver.send(submission)
        except Unreachable as error:
            answer = error.result()
        except Exception as error:  # its text could hold a secret
            late = f"did not finish within {self._timeout_s:g} s (MAIL_TIMEOUT)"
            answer = self._unknown(late if limit.expired() else f"raised {type(error).__name__}")
        results = {}
        for address in submission.recipients:
            result = answer.get(address) if isinstance(answer, Mapping) else _ACCEPTED if answer is None else answer
            if not isinstance(result, RecipientResult):
                result = self._unknown("gave no result")
            elif result.status is DeliveryStatus.TOO_MANY_RECIPIENTS and len(submission.recipients) == 1:
                result = result._replace(status=DeliveryStatus.DEFERRED)  # no transaction is smaller
            results[address] = result
        return results

    def _unknown(self, what: str) -> RecipientResult:
        reason = f"may have been delivered: {self.where} {what}"
        return RecipientResult(DeliveryStatus.UNKNOWN, reason, summary=reason)
