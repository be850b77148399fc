"""Delivers one message by one relay, to those who have no copy. Queued mail and `send()` both come here."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

from mailq.delivery.attachments import Files, Loader
from mailq.delivery.rate.limiter import Permit, RateWait
from mailq.delivery.redirect import redirected, stand_for
from mailq.delivery.relays.relay import Relay
from mailq.delivery.relays.routes import Relays
from mailq.drivers.base import SENDER_TROUBLE, DeliveryStatus, RecipientResult, Results, Submission
from mailq.errors import StoreError
from mailq.message.mime import Chunks, compose
from mailq.message.model import Attachment, Message

MOST_RECIPIENTS = 500  # in one transaction, until the server shows that it takes fewer

RATE_LIMITED = RecipientResult(DeliveryStatus.UNSENT, "held back by MAIL_RATE")

_INTERRUPTED = RecipientResult(DeliveryStatus.UNKNOWN, "may have been delivered: interrupted before the relay answered")
_NOT_COUNTED = (
    DeliveryStatus.UNSENT,
    DeliveryStatus.OVERFLOW,
    *SENDER_TROUBLE,
)  # against the rate: the relay took nothing

Parts = Mapping[Attachment, bytes]


class Keeper(Protocol):
    """Whoever keeps track of one mail."""

    @property
    def pace(self) -> RateWait: ...

    def owned(self) -> bool: ...

    def keep(self, results: Results) -> asyncio.Future[None] | None:
        """Take note of these fates. The future, if any, is done when they are safe."""


class Mailer:
    def __init__(self, relays: Relays, now: Callable[[], int], redirect_to: Sequence[str] = ()) -> None:
        self.relays = relays
        self._now, self._redirect_to = now, redirect_to
        self._files = Files()

    async def deliver(self, relay: Relay, message: Message, to: list[str], load: Loader, keeper: Keeper) -> Results:
        proxy = None
        if self._redirect_to:
            message = redirected(message, self._redirect_to)
            keeper = proxy = _Proxy(keeper, to)
            to = message.recipients()
        relay.in_flight += 1
        try:
            if not message.attachments and not message.entity:
                results = await self._send(relay, message, to, {}, keeper)
            else:
                async with self._files.open(message, load) as parts:
                    results = await self._send(relay, message, to, parts, keeper)
        finally:
            relay.in_flight -= 1
        return stand_for(proxy.real, results) if proxy else results

    async def close(self) -> None:
        await self.relays.close()

    async def _send(self, relay: Relay, message: Message, waiting: list[str], parts: Parts, keeper: Keeper) -> Results:
        results: Results = {}
        content: Chunks = []
        most, limiter = MOST_RECIPIENTS, relay.limiter
        while waiting:
            size = wanted = min(most, len(waiting))
            permit, outcome, submission = None, None, None
            if limiter:
                try:
                    permit = await limiter.take(wanted, keeper.pace)
                except StoreError:
                    if not results:  # otherwise the caller must hear who has a copy
                        raise
                if not permit:
                    break
                size = permit.recipients
            batch, waiting = waiting[:size], waiting[size:]
            try:
                if not content:
                    content = compose(message, parts)
                    if relay.signer:  # on other cores: the library lets go of the GIL while it signs
                        content = await asyncio.to_thread(relay.signer.sign, content)
                downgrade = None if content[0].isascii() else partial(_in_ascii, relay, message, parts)
                owned = partial(_permitted, relay, permit, keeper) if permit else keeper.owned
                submission = Submission(message.sender(), batch, content, downgrade, owned)
                outcome = await self._transact(relay, message, submission, keeper)
            finally:
                if limiter and permit:
                    limiter.settle(permit, _counted(submission, outcome))
            results |= outcome
            if over := [address for address in batch if outcome[address].kind is DeliveryStatus.OVERFLOW]:
                most = max(len(batch) - len(over), len(batch) // 2, 1)
                waiting = over + waiting
            if waiting:
                await submission.recorded
                if size < wanted and keeper.pace.eager and not over:
                    break
        if waiting:
            results |= dict.fromkeys(waiting, RATE_LIMITED)
        return results

    async def _transact(self, relay: Relay, message: Message, submission: Submission, keeper: Keeper) -> Results:
        kept = None
        try:
            set_out_at = self._now()
            relay.driver.submit(submission)
            results = relay.health.observe(message.message_id, await submission.results, set_out_at)
            kept = keeper.keep(results)
            return results
        except asyncio.CancelledError:
            if submission.results.done() and not submission.results.cancelled():
                kept = keeper.keep(submission.results.result())
            elif submission.handed_over:
                kept = keeper.keep(dict.fromkeys(submission.recipients, _INTERRUPTED))
            raise
        finally:
            if kept:
                kept.add_done_callback(submission.release)
            else:
                submission.release()


def _in_ascii(relay: Relay, message: Message, parts: Parts) -> Chunks:
    content = compose(message, parts, utf8=False)
    return relay.signer.sign(content) if relay.signer else content


def _permitted(relay: Relay, permit: Permit, keeper: Keeper) -> bool:
    return keeper.owned() and relay.limiter is not None and relay.limiter.honours(permit)


def _counted(submission: Submission | None, outcome: Results | None) -> int:
    """How many recipients the relay may have counted."""
    if outcome is not None:
        return sum([result.kind not in _NOT_COUNTED for result in outcome.values()])
    return len(submission.recipients) if submission and submission.handed_over else 0


class _Proxy:
    """Keeps the fates of a redirected mail under its real recipients."""

    def __init__(self, keeper: Keeper, real: list[str]) -> None:
        self.real, self.pace, self.owned = real, keeper.pace, keeper.owned
        self._keeper = keeper
        self._fates: Results = {}

    def keep(self, results: Results) -> asyncio.Future[None] | None:
        self._fates |= results
        return self._keeper.keep(stand_for(self.real, self._fates))
