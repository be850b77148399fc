"""`send()`: delivers now, on a background loop that keeps its connections between calls."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, TypeVarTuple

from mailq.delivery.failover import fail_over
from mailq.delivery.mailer import Mailer
from mailq.delivery.rate.limiter import RateWait
from mailq.delivery.relays.relay import Relay
from mailq.delivery.relays.storage import WRITE_WAIT_S, Storage
from mailq.delivery.suppression import look_up
from mailq.delivery.suppression_filter import dead_mailboxes, learn, reasons_to_skip
from mailq.drivers.base import SENDER_TROUBLE, DeliveryStatus, RecipientResult, Results
from mailq.errors import DeliveryError, MailqError, Receipt
from mailq.jobs.outcome import Retry
from mailq.jobs.store import Store
from mailq.message.model import Message

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

SHUNNED = 30  # seconds for which a store that failed is not asked again

log = logging.getLogger("mailq")


class RelayTrouble(DeliveryError, Retry):
    """Nobody got a copy, and the fault is the sender's. A job that lets it pass comes back later."""


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        try:
            return super().run_in_executor(executor, func, *args)
        except RuntimeError:  # executors close when the main thread ends, and another may still have mail to send
            done = self.create_future()
            done.set_result(func(*args))
            return done


class Sender:
    def __init__(self, mailer: Mailer, storage: Storage, patience: float) -> None:
        """`patience` is the longest wait for the rate, in seconds."""
        self._mailer, self._storage = mailer, storage
        self._keeper = _NoRecord(RateWait(patience=patience, eager=False))
        self._shunned_until = 0.0
        self._pid = os.getpid()
        self._loop = _Loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mailq-send", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def send(self, message: Message, blobs: Mapping[str, bytes]) -> Future[Receipt]:
        return asyncio.run_coroutine_threadsafe(self._send(message, blobs), self._loop)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._pid == os.getpid() and self._loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result(timeout=5)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _finish(self) -> None:
        await self._mailer.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0.002)  # lets the sockets close

    async def _send(self, message: Message, blobs: Mapping[str, bytes]) -> Receipt:
        async def load(hash: str) -> bytes:
            return blobs[hash]

        async def by(relay: Relay, waiting: list[str]) -> Results:
            return await self._mailer.deliver(relay, message, waiting, load, self._keeper)

        route, recipients = await self._mailer.relays.route(message.via), message.recipients()
        store, skipped = await self._screen(recipients)
        results = {address: RecipientResult(DeliveryStatus.REFUSED, reason) for address, reason in skipped.items()}
        if waiting := [address for address in recipients if address not in skipped]:
            results |= (await fail_over(route, waiting, by))[0]
        if store and (dead := dead_mailboxes(results)):
            await asyncio.wait([asyncio.ensure_future(asyncio.to_thread(learn, store, dead))], timeout=WRITE_WAIT_S)
        return _receipt(message, results)

    async def _screen(self, recipients: list[str]) -> tuple[Store | None, dict[str, str]]:
        """The store, if it can be used, and whom it says to skip. This is how mail goes when the queue is down."""
        try:
            if time.monotonic() >= self._shunned_until and (store := self._storage.store_if_any()):
                return store, reasons_to_skip(recipients, await asyncio.to_thread(look_up, store, recipients))
        except MailqError as error:
            self._shunned_until = time.monotonic() + SHUNNED
            log.warning("send() goes on without the suppression list: %s", error)
        return None, {}


class _NoRecord:
    def __init__(self, pace: RateWait) -> None:
        self.pace = pace

    def owned(self) -> bool:
        return True

    def keep(self, results: Results) -> None:
        """The caller gets them in the receipt."""


def _receipt(message: Message, results: Results) -> Receipt:
    def having(wanted: Callable[[DeliveryStatus], bool]) -> dict[str, str]:
        return {address: result.reply for address, result in results.items() if wanted(result.kind)}

    accepted = having(lambda kind: kind is DeliveryStatus.ACCEPTED)
    refused = having(lambda kind: kind is DeliveryStatus.REFUSED)
    deferred = having(lambda kind: kind not in (DeliveryStatus.ACCEPTED, DeliveryStatus.REFUSED))
    reply = next(iter((accepted or refused or deferred).values()))
    receipt = Receipt(message.message_id, list(accepted), reply, refused, deferred)
    if len(accepted) == len(results):
        return receipt
    if all(result.kind in (*SENDER_TROUBLE, DeliveryStatus.UNSENT) for result in results.values()):
        raise RelayTrouble(f"the mail was not sent: {reply}", receipt)
    missed = "; ".join(f"{address}: {reason}" for address, reason in list((refused | deferred).items())[:5])
    raise DeliveryError(f"{len(accepted)} of {len(results)} recipients accepted. {missed}", receipt)
