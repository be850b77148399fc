"""The job that sends a stored mail."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from mailq.delivery.attempt import Errand
from mailq.delivery.breaker import Health
from mailq.delivery.capacity import Gate
from mailq.delivery.failover import fail_over
from mailq.delivery.mailer import RATIONED, Courier
from mailq.delivery.new_job import LANE
from mailq.delivery.progress import BARRED, OPEN, Progress
from mailq.delivery.relays.relay import Relay
from mailq.delivery.suppression_filter import Screen, dead_mailboxes, learn
from mailq.drivers.base import SENDER_TROUBLE, Fate, Fates, Kind
from mailq.drivers.smtp.replies import by_digit
from mailq.errors import InvalidMail
from mailq.jobs.handler import Allowance, Run
from mailq.jobs.outcome import DONE, HANDED_BACK, Ending, stopped
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.message.model import Message, load_message
from mailq.settings.named import UnknownRelay

_RATIONED = Ending("retry", note=RATIONED.reply)


class SendMailJob:
    lane = LANE

    def __init__(self, courier: Courier, store: Store, backoff: Sequence[float]) -> None:
        self.backoff = backoff
        self._courier, self._relays, self._store = courier, courier.relays, store
        self._gate, self._screen = Gate(courier.relays, store), Screen(store)
        self._stopping = False

    @property
    def where(self) -> str:
        return ", then ".join(relay.driver.where for relay in self._relays.chain)

    @property
    def trouble(self) -> str | None:
        """Why some mail has no relay to go by, if this worker ran into it."""
        for route in self._relays.routes():
            reasons = [relay.health.trouble.reason for relay in route if relay.health.trouble]
            if len(reasons) == len(route) and any(relay.health.troubled for relay in route):
                return "; ".join(reasons)
        return None

    def slots(self, lane: str) -> int:
        # For each connection: one awaits its reply, one has its envelope open, and one is ready to follow.
        return 3 * self._relays.connections(lane.partition(":")[2])

    async def gate(self, lane: str, wanted: int) -> Allowance:
        return await self._gate.ask(lane, wanted)

    def claimed(self, lane: str, records: Sequence[Record]) -> None:
        self._gate.claimed(lane, records)
        self._screen.read_ahead(records)

    async def tick(self) -> None:
        self._gate.tidy()
        self._screen.tidy()
        await self._relays.tidy()
        for relay in self._relays:
            await relay.health.share(self._store)

    def stop(self) -> None:
        self._stopping = True
        self._relays.withdraw()

    async def close(self) -> None:
        await self._courier.close()

    async def handle(self, run: Run, payload: bytes) -> Ending:
        try:
            message = load_message(payload)
            route = await self._relays.route(message.via) if message.via else self._relays.chain
            errand = Errand(run, message)
            if skipped := await self._screen.check(run.record.id, errand.waiting):
                errand.skip(skipped)
            self._gate.started(run.record.id)
            return await self._send(route, message, errand)
        except InvalidMail as error:
            return stopped("fail", str(error))
        except UnknownRelay as error:  # not for good: this worker's settings may lag behind the app's
            return stopped("error", str(error))
        finally:
            self._gate.started(run.record.id)

    async def _send(self, route: list[Relay], message: Message, errand: Errand) -> Ending:
        if not errand.waiting:
            return _verdict(errand.progress)
        fates, relay = await fail_over(route, errand.waiting, partial(self._by, message, errand))
        kinds = {fate.kind: fate for fate in fates.values()}
        if len(kinds) == 1 and Kind.ACCEPTED in kinds:
            return _verdict(errand.progress)
        if Kind.REFUSED in kinds and (dead := dead_mailboxes(fates)):
            await asyncio.to_thread(learn, self._store, dead)
        if held := next((kinds[kind] for kind in SENDER_TROUBLE if kind in kinds), None):
            return _held_back(held, relay.health)
        if Kind.UNSENT in kinds and RATIONED in fates.values():
            errand.adjourn({address: fate for address, fate in fates.items() if fate.kind is Kind.UNSENT})
            return _RATIONED
        if not fates or (Kind.UNSENT in kinds and Kind.DEFERRED not in kinds and Kind.UNKNOWN not in kinds):
            return HANDED_BACK
        return _verdict(errand.progress)

    async def _by(self, message: Message, errand: Errand, relay: Relay, waiting: list[str]) -> Fates:
        """Send, and settle a doubtful reply by whether other mail goes."""
        doubts, health = errand.progress.doubted_at, relay.health
        fates: Fates = {}
        if self._stopping or health.paused:
            return fates
        for last in (False, True):
            doubted_before = doubts.get(health.name, 0)
            fates |= await self._courier.deliver(relay, message, waiting, errand.run.blob, errand)
            waiting = [address for address in waiting if fates[address].kind is Kind.DOUBTFUL]
            if not waiting:
                break
            if health.blames(doubted_before):
                own = {to: Fate(by_digit(fates[to].reply), fates[to].reply, whole=fates[to].whole) for to in waiting}
                health.acquit(message.message_id)
                errand.keep(own)
                return fates | own
            doubts[health.name] = doubted_before or self._store.now() + 1
            errand.keep({})
            if last or not await health.await_evidence(doubts[health.name]) or self._stopping:
                break
        return fates


def _held_back(fate: Fate, health: Health) -> Ending:
    after = 0.0 if fate.kind is Kind.DOWN else health.hold()
    return Ending("retry", error=fate.reply, note=fate.reply, after=after)


def _verdict(progress: Progress) -> Ending:
    if not progress.having(*OPEN, *BARRED):
        return DONE
    return stopped("error" if progress.having(*OPEN) else "fail", progress.summary("deferred", "unknown", *BARRED))
