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
from mailq.delivery.mailer import Courier
from mailq.delivery.rate.limiter import Pace
from mailq.delivery.relays.relay import Relay
from mailq.delivery.relays.storage import WRITE_WAIT, Storage
from mailq.delivery.suppression import look_up
from mailq.delivery.suppression_filter import dead_mailboxes, learn, reasons_to_skip
from mailq.drivers.base import SENDER_TROUBLE, Fate, Fates, Kind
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
    def __init__(self, courier: Courier, storage: Storage, patience: float) -> None:
        """`patience` is the longest wait for the rate, in seconds."""
        self._courier, self._storage = courier, storage
        self._keeper = _NoRecord(Pace(patience=patience, eager=False))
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
        await self._courier.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0.002)  # lets the sockets close

    async def _send(self, message: Message, blobs: Mapping[str, bytes]) -> Receipt:
        async def load(hash: str) -> bytes:
            return blobs[hash]

        async def by(relay: Relay, waiting: list[str]) -> Fates:
            return await self._courier.deliver(relay, message, waiting, load, self._keeper)

        route, recipients = await self._courier.relays.route(message.via), message.recipients()
        store, skipped = await self._screen(recipients)
        fates = {address: Fate(Kind.REFUSED, reason) for address, reason in skipped.items()}
        if waiting := [address for address in recipients if address not in skipped]:
            fates |= (await fail_over(route, waiting, by))[0]
        if store and (dead := dead_mailboxes(fates)):
            await asyncio.wait([asyncio.ensure_future(asyncio.to_thread(learn, store, dead))], timeout=WRITE_WAIT)
        return _receipt(message, fates)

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
    def __init__(self, pace: Pace) -> None:
        self.pace = pace

    def owned(self) -> bool:
        return True

    def keep(self, fates: Fates) -> None:
        """The caller gets them in the receipt."""


def _receipt(message: Message, fates: Fates) -> Receipt:
    def having(wanted: Callable[[Kind], bool]) -> dict[str, str]:
        return {address: fate.reply for address, fate in fates.items() if wanted(fate.kind)}

    accepted = having(lambda kind: kind is Kind.ACCEPTED)
    refused = having(lambda kind: kind is Kind.REFUSED)
    deferred = having(lambda kind: kind not in (Kind.ACCEPTED, Kind.REFUSED))
    reply = next(iter((accepted or refused or deferred).values()))
    receipt = Receipt(message.message_id, list(accepted), reply, refused, deferred)
    if len(accepted) == len(fates):
        return receipt
    if all(fate.kind in (*SENDER_TROUBLE, Kind.UNSENT) for fate in fates.values()):
        raise RelayTrouble(f"the mail was not sent: {reply}", receipt)
    missed = "; ".join(f"{address}: {reason}" for address, reason in list((refused | deferred).items())[:5])
    raise DeliveryError(f"{len(accepted)} of {len(fates)} recipients accepted. {missed}", receipt)
