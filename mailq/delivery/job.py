"""The job that sends a stored mail."""

from __future__ import annotations

from asyncio import Future
from collections.abc import Sequence

from mailq.delivery.courier import Courier
from mailq.delivery.draft import LANE
from mailq.delivery.health import LONGEST_PAUSE
from mailq.delivery.progress import Progress, Recipient, load_progress, note
from mailq.drivers.parcel import SENDER_TROUBLE, Fate, Fates, Kind
from mailq.drivers.smtp.replies import by_digit
from mailq.errors import InvalidMail
from mailq.jobs.ending import DONE, HANDED_BACK, Ending, stopped
from mailq.jobs.handler import Allowance, Run
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.message.model import Message, load_message

_UNTRIED = Recipient("waiting", "")


class SendMailJob:
    lane = LANE

    def __init__(self, courier: Courier, store: Store, backoff: Sequence[float]) -> None:
        self.backoff = backoff
        self._courier, self._store = courier, store
        self._relay, self._health = courier.relay, courier.relay.health
        self._stopping = False
        self._informed = False

    @property
    def where(self) -> str:
        return self._relay.driver.where

    @property
    def trouble(self) -> str | None:
        """Why sending is paused, if this worker ran into it."""
        return self._health.trouble.reason if self._health.trouble and self._health.troubled else None

    def slots(self, lane: str) -> int:
        # For each connection: one awaits its reply, one has its envelope open, and one is ready to follow.
        return 3 * self._relay.connections

    async def gate(self, lane: str, wanted: int) -> Allowance:
        if not self._informed:
            await self.tick()
        return self._health.allow(wanted, self._relay.in_flight)

    def claimed(self, lane: str, records: Sequence[Record]) -> None:
        """Nothing is read ahead."""

    async def tick(self) -> None:
        await self._health.share(self._store)
        self._informed = True

    def stop(self) -> None:
        self._stopping = True
        self._relay.driver.withdraw()

    async def close(self) -> None:
        await self._courier.close()

    async def handle(self, run: Run, payload: bytes) -> Ending:
        if self._stopping or self._health.paused:
            return HANDED_BACK
        try:
            message = load_message(payload)
            errand = _Errand(run, message)
            fates = await self._deliver(message, errand)
        except InvalidMail as error:
            return stopped("fail", str(error))
        return self._ending(errand.progress, fates)

    async def _deliver(self, message: Message, errand: _Errand) -> Fates:
        """Send, and settle a doubtful reply by whether other mail goes."""
        progress, health = errand.progress, self._health
        fates: Fates = {}
        waiting = errand.waiting
        for last in (False, True):
            doubted_before = progress.doubted_at
            fates |= await self._courier.deliver(message, waiting, errand.run.blob, errand)
            waiting = [address for address in waiting if fates[address].kind is Kind.DOUBTFUL]
            if not waiting:
                break
            if 0 < doubted_before <= health.succeeded_at:
                own = {address: Fate(by_digit(fates[address].reply), fates[address].reply) for address in waiting}
                health.acquit(message.message_id)
                errand.keep(own)
                return fates | own
            progress.doubted_at = self._store.now() + 1
            errand.keep({})
            if last or not await health.await_evidence(progress.doubted_at) or self._stopping:
                break
        return fates

    def _ending(self, progress: Progress, fates: Fates) -> Ending:
        kinds = {fate.kind: fate for fate in fates.values()}
        if held := next((kinds[kind] for kind in SENDER_TROUBLE if kind in kinds), None):
            after, trouble = 0.0, self._health.trouble
            if held.kind is not Kind.DOWN:  # to the back of the line, in case the fault is this mail's
                age = (trouble.seen - trouble.since) / 1000 if trouble and not self._health.paused else 0
                after = min(max(age, 0.001), LONGEST_PAUSE)
            return Ending("retry", error=held.reply, note=held.reply, after=after)
        if Kind.UNSENT in kinds and Kind.DEFERRED not in kinds and Kind.UNKNOWN not in kinds:
            return HANDED_BACK
        if progress.having("waiting", "deferred", "unknown"):
            return stopped("error", progress.summary("deferred", "unknown", "refused"))
        if progress.having("refused"):
            return stopped("fail", progress.summary("refused"))
        return DONE


class _Errand:
    """One attempt at one mail: who still needs it, and the record of what becomes of them."""

    def __init__(self, run: Run, message: Message) -> None:
        record = run.record
        self.run, self.owned = run, run.owned
        if record.result is None:
            self.waiting = message.recipients()
            self.progress = Progress(message.message_id, dict.fromkeys(self.waiting, _UNTRIED), record.revived)
            return
        self.progress = progress = load_progress(record.result)
        if progress.revived != record.revived:  # a person asked, so those who were refused get another try
            progress.recipients |= dict.fromkeys(progress.having("refused"), _UNTRIED)
            progress.revived, progress.doubted_at = record.revived, 0
        self.waiting = list(progress.having("waiting", "deferred", "unknown"))

    def keep(self, fates: Fates) -> Future[None]:
        note(self.progress, fates)
        return self.run.save(self.progress.dump())
