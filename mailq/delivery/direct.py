"""`send()`: delivers now, on a background loop that keeps its connections between calls."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress

from mailq.delivery.attempt import DeliveryAttempt
from mailq.delivery.mailer import Mailer
from mailq.delivery.new_job import JOB_NAME
from mailq.delivery.policy import Action
from mailq.delivery.rate.limiter import RateWait
from mailq.delivery.relays.storage import Storage
from mailq.delivery.suppression import look_up
from mailq.delivery.suppression_filter import reasons_to_skip
from mailq.errors import DeliveryError, MailqError, Receipt
from mailq.jobs.outcome import Retry
from mailq.jobs.record import Record
from mailq.message.model import Message
from mailq.threads import DaemonExecutor, to_thread

STORE_PAUSE_S = 30  # for which a store that failed is not asked again

log = logging.getLogger("mailq")


class RelayTrouble(DeliveryError, Retry):
    """Nobody got a copy, and the fault is not the mail's. A job that doesn't catch this is run again later."""


class _UnqueuedJob:
    """A `RunningJob` that is in no store."""

    def __init__(self, job_id: str, blobs: Mapping[str, bytes]) -> None:
        self.record, self._blobs = Record(job_id, JOB_NAME, created=time.time_ns() // 1_000_000), blobs

    def owned(self) -> bool:
        return True

    def save(self, result: str) -> asyncio.Future[None]:
        (saved := asyncio.Future[None]()).set_result(None)
        return saved

    async def blob(self, hash: str) -> bytes | None:
        return self._blobs[hash]


class Sender:
    def __init__(self, mailer: Mailer, storage: Storage, rate_wait_s: float) -> None:
        self._mailer, self._storage = mailer, storage
        self._rate_wait = RateWait(max_wait_s=rate_wait_s, eager=False)
        self._store_paused_until = 0.0
        self._pid = os.getpid()
        self._loop = asyncio.SelectorEventLoop()
        self._loop.set_default_executor(DaemonExecutor())
        self._thread = threading.Thread(target=self._loop.run_forever, name="mailq-send", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def send(self, job_id: str, message: Message, blobs: Mapping[str, bytes]) -> Future[Receipt]:
        return asyncio.run_coroutine_threadsafe(self._send(_UnqueuedJob(job_id, blobs), message), self._loop)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._pid == os.getpid() and self._loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result(timeout=5)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _finish(self) -> None:
        await self._mailer.relays.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0.002)  # lets the sockets close

    async def _send(self, job: _UnqueuedJob, message: Message) -> Receipt:
        route = await self._mailer.relays.route(message.via)
        attempt = DeliveryAttempt(job, message, self._mailer.redirect_to)
        attempt.queued, attempt.rate_wait = False, self._rate_wait
        attempt.skip(await self._suppressed(attempt))
        await self._mailer.deliver(attempt, route)
        return _receipt(attempt)

    async def _suppressed(self, attempt: DeliveryAttempt) -> dict[str, str]:
        """Nobody, if the store can't be used: this is how mail goes when the queue is down."""
        try:
            if time.monotonic() >= self._store_paused_until and (store := self._storage.store_if_any()):
                listed = await to_thread(look_up, store, attempt.waiting)
                return reasons_to_skip(attempt.waiting, listed, attempt.progress.unsubscribable)
        except MailqError as error:
            self._store_paused_until = time.monotonic() + STORE_PAUSE_S
            log.warning("send() goes on without the suppression list: %s", error)
        return {}


def _receipt(attempt: DeliveryAttempt) -> Receipt:
    progress, decisions = attempt.progress, attempt.by_recipient(attempt.decisions)
    accepted, refused = progress.having("accepted"), progress.having("refused", "suppressed")
    deferred = {to: result.reply for to, (_, result) in decisions.items() if to not in accepted and to not in refused}
    reply = next(iter((accepted or refused or deferred).values()))
    receipt = Receipt(progress.message_id, list(accepted), reply, refused, deferred)
    if not refused and not deferred:
        return receipt
    if not refused and all(action in (Action.HOLD, Action.RELEASE) for action, _ in decisions.values()):
        raise RelayTrouble(f"the mail was not sent: {reply}", receipt)
    missed = "; ".join(f"{address}: {reason}" for address, reason in list((refused | deferred).items())[:5])
    raise DeliveryError(f"{len(accepted)} of {len(progress.recipients)} recipients accepted. {missed}", receipt)
