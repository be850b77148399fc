"""`send()`: delivers now, on a background loop that keeps its connections between calls."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress

from mailq.delivery.courier import Courier
from mailq.drivers.parcel import SENDER_TROUBLE, Fates, Kind
from mailq.errors import DeliveryError, Receipt
from mailq.jobs.ending import Retry
from mailq.message.model import Message


class RelayTrouble(DeliveryError, Retry):
    """Nobody got a copy, and the fault is the sender's. A job that lets it pass comes back later."""


class Sender:
    def __init__(self, courier: Courier) -> None:
        self._courier = courier
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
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

        return _receipt(message, await self._courier.deliver(message, message.recipients(), load, _NoRecord()))


class _NoRecord:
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
    if all(fate.kind in SENDER_TROUBLE for fate in fates.values()):
        raise RelayTrouble(f"the mail was not sent: {reply}", receipt)
    missed = "; ".join(f"{address}: {reason}" for address, reason in list((refused | deferred).items())[:5])
    raise DeliveryError(f"{len(accepted)} of {len(fates)} recipients accepted. {missed}", receipt)
