"""Delivers one message to those of its recipients who have no copy. Queued mail and `send()` both come here."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from mailq.delivery.files import Files, Loader
from mailq.delivery.relay import Relay
from mailq.drivers.parcel import Fate, Fates, Kind, Parcel
from mailq.message.mime import compose
from mailq.message.model import Attachment, Message

MOST_RECIPIENTS = 500  # in one transaction, until the server shows that it takes fewer

_INTERRUPTED = Fate(Kind.UNKNOWN, "may have been delivered: interrupted before the relay answered")


class Keeper(Protocol):
    """Whoever keeps track of one mail."""

    def owned(self) -> bool: ...

    def keep(self, fates: Fates) -> asyncio.Future[None] | None:
        """Take note of these fates. The future, if any, is done when they are safe."""


class Courier:
    def __init__(self, relay: Relay, now: Callable[[], int]) -> None:
        self.relay = relay
        self._now = now
        self._files = Files()

    async def deliver(self, message: Message, recipients: list[str], load: Loader, keeper: Keeper) -> Fates:
        self.relay.in_flight += 1
        try:
            if not message.attachments and not message.entity:
                return await self._send(message, recipients, {}, keeper)
            async with self._files.open(message, load) as parts:
                return await self._send(message, recipients, parts, keeper)
        finally:
            self.relay.in_flight -= 1

    async def close(self) -> None:
        await self.relay.driver.close()

    async def _send(
        self, message: Message, waiting: list[str], parts: Mapping[Attachment, bytes], keeper: Keeper
    ) -> Fates:
        content = compose(message, parts)
        downgrade = None if content[0].isascii() else partial(compose, message, parts, utf8=False)
        fates: Fates = {}
        most = MOST_RECIPIENTS
        while waiting:
            batch, waiting = waiting[:most], waiting[most:]
            parcel = Parcel(message.sender(), batch, content, downgrade, keeper.owned)
            outcome = await self._transact(message, parcel, keeper)
            fates |= outcome
            if over := [address for address in batch if outcome[address].kind is Kind.OVERFLOW]:
                most = max(len(batch) - len(over), len(batch) // 2, 1)
                waiting = over + waiting
            if waiting:
                await parcel.recorded
        return fates

    async def _transact(self, message: Message, parcel: Parcel, keeper: Keeper) -> Fates:
        kept = None
        try:
            set_out_at = self._now()
            self.relay.driver.submit(parcel)
            fates = self.relay.health.observe(message.message_id, await parcel.fates, set_out_at)
            kept = keeper.keep(fates)
            return fates
        except asyncio.CancelledError:
            if parcel.fates.done() and not parcel.fates.cancelled():
                kept = keeper.keep(parcel.fates.result())
            elif parcel.handed_over:
                kept = keeper.keep(dict.fromkeys(parcel.recipients, _INTERRUPTED))
            raise
        finally:
            if kept:
                kept.add_done_callback(parcel.release)
            else:
                parcel.release()
