"""The job that sends a stored mail."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from mailq.delivery.attempt import DeliveryAttempt
from mailq.delivery.breaker import Health
from mailq.delivery.capacity import Gate
from mailq.delivery.failover import fail_over
from mailq.delivery.mailer import RATE_LIMITED, Mailer
from mailq.delivery.new_job import LANE
from mailq.delivery.progress import BARRED, OPEN, Progress
from mailq.delivery.relays.relay import Relay
from mailq.delivery.suppression_filter import SuppressionFilter, dead_mailboxes, learn
from mailq.drivers.base import SENDER_TROUBLE, DeliveryStatus, RecipientResult, Results
from mailq.drivers.smtp.replies import by_digit
from mailq.errors import InvalidMail
from mailq.jobs.handler import Capacity, Run
from mailq.jobs.outcome import DONE, RELEASED, Outcome, stopped
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.message.model import Message, load_message
from mailq.settings.named import UnknownRelay

_RATIONED = Outcome("retry", note=RATE_LIMITED.reply)


class SendMailJob:
    lane = LANE

    def __init__(self, mailer: Mailer, store: Store, backoff: Sequence[float]) -> None:
        self.backoff = backoff
        self._mailer, self._relays, self._store = mailer, mailer.relays, store
        self._gate, self._screen = Gate(mailer.relays, store), SuppressionFilter(store)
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

    async def gate(self, lane: str, wanted: int) -> Capacity:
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
        await self._mailer.close()

    async def handle(self, run: Run, payload: bytes) -> Outcome:
        try:
            message = load_message(payload)
            route = await self._relays.route(message.via) if message.via else self._relays.chain
            attempt = DeliveryAttempt(run, message)
            if skipped := await self._screen.check(run.record.id, attempt.waiting):
                attempt.skip(skipped)
            self._gate.started(run.record.id)
            return await self._send(route, message, attempt)
        except InvalidMail as error:
            return stopped("fail", str(error))
        except UnknownRelay as error:  # not for good: this worker's settings may lag behind the app's
            return stopped("error", str(error))
        finally:
            self._gate.started(run.record.id)

    async def _send(self, route: list[Relay], message: Message, attempt: DeliveryAttempt) -> Outcome:
        if not attempt.waiting:
            return _verdict(attempt.progress)
        results, relay = await fail_over(route, attempt.waiting, partial(self._by, message, attempt))
        kinds = {result.kind: result for result in results.values()}
        if len(kinds) == 1 and DeliveryStatus.ACCEPTED in kinds:
            return _verdict(attempt.progress)
        if DeliveryStatus.REFUSED in kinds and (dead := dead_mailboxes(results)):
            await asyncio.to_thread(learn, self._store, dead)
        if held := next((kinds[kind] for kind in SENDER_TROUBLE if kind in kinds), None):
            return _held_back(held, relay.health)
        if DeliveryStatus.UNSENT in kinds and RATE_LIMITED in results.values():
            attempt.adjourn(
                {address: result for address, result in results.items() if result.kind is DeliveryStatus.UNSENT}
            )
            return _RATIONED
        if not results or (
            DeliveryStatus.UNSENT in kinds
            and DeliveryStatus.DEFERRED not in kinds
            and DeliveryStatus.UNKNOWN not in kinds
        ):
            return RELEASED
        return _verdict(attempt.progress)

    async def _by(self, message: Message, attempt: DeliveryAttempt, relay: Relay, waiting: list[str]) -> Results:
        """Send, and settle a doubtful reply by whether other mail goes."""
        doubts, health = attempt.progress.doubted_at, relay.health
        results: Results = {}
        if self._stopping or health.paused:
            return results
        for last in (False, True):
            doubted_before = doubts.get(health.name, 0)
            results |= await self._mailer.deliver(relay, message, waiting, attempt.run.blob, attempt)
            waiting = [address for address in waiting if results[address].kind is DeliveryStatus.DOUBTFUL]
            if not waiting:
                break
            if health.blames(doubted_before):
                own = {
                    to: RecipientResult(by_digit(results[to].reply), results[to].reply, whole=results[to].whole)
                    for to in waiting
                }
                health.acquit(message.message_id)
                attempt.keep(own)
                return results | own
            doubts[health.name] = doubted_before or self._store.now() + 1
            attempt.keep({})
            if last or not await health.await_evidence(doubts[health.name]) or self._stopping:
                break
        return results


def _held_back(result: RecipientResult, health: Health) -> Outcome:
    after = 0.0 if result.kind is DeliveryStatus.DOWN else health.hold()
    return Outcome("retry", error=result.reply, note=result.reply, after=after)


def _verdict(progress: Progress) -> Outcome:
    if not progress.having(*OPEN, *BARRED):
        return DONE
    return stopped("error" if progress.having(*OPEN) else "fail", progress.summary("deferred", "unknown", *BARRED))
