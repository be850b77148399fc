"""Whether a relay is in trouble, judged from the fates of the mail that went by it."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from mailq.delivery.trouble import Shared, Trouble, share
from mailq.drivers.base import DeliveryStatus, RecipientResult, Results
from mailq.jobs.handler import Capacity
from mailq.jobs.store import Store

RUN = 10  # this many mails refused in a row are the sender's trouble
BATCH = 100  # fewer than this may still be one bad batch, so the pauses stay short until all have been tried
STRIKES = 5  # a mail that is throttled this often, while others go, is throttled on its own account
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
EVIDENCE = 1.0  # seconds that a doubtful mail waits for another to go
INHERITED_PAUSE = 1.0  # the most that a new worker waits for another's pause, since its settings may be better
PROBE = 5.0  # seconds that a probe may keep other mail waiting

_CODES = re.compile(r"\d{3}( \d\.\d+\.\d+)?|sendmail [^:]*")

log = logging.getLogger("mailq")


@dataclass
class _Throttled:
    """A mail that met a rate or quota, which may be the relay's or only its recipient's."""

    since: int
    seen: int
    strikes: int = 0


class Health:
    def __init__(self, name: str, now: Callable[[], int]) -> None:
        self.name = name
        self.trouble: Trouble | None = None
        self.troubled = False  # whether this process met the trouble itself
        self.succeeded_at = 0  # when the latest mail that was accepted set out
        self._cleared_at = 0  # trouble seen until then is over, though no mail may have gone
        self._now = now
        self._pause = 0.0  # the length of the latest pause, until the relay is well again
        self._resume_at = 0.0
        self._probes = 1
        self._new = True
        self._throttled: dict[str, _Throttled] = {}
        self._news: asyncio.Future[None] | None = None
        # The mails refused since the last success: in doubtful words, found at fault for that, and with like codes.
        self._doubted: set[str] = set()
        self._blamed: set[str] = set()
        self._alike: set[str] = set()
        self._alike_codes = ""
        self._suspects: set[str] = set()  # all of those that were held, up to BATCH

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._resume_at

    def allow(self, wanted: int, in_flight: int) -> Capacity:
        """All that is wanted while it is well; none during a pause; after one, enough to probe."""
        left = self._resume_at - time.monotonic()
        if left > 0:
            return Capacity(0, left)
        if self._pause:
            return Capacity(0 if in_flight and -left < PROBE else min(wanted, self._probes), 0.05)
        return Capacity(wanted)

    def observe(self, mail_id: str, results: Results, set_out_at: int) -> Results:
        """Learn from one transaction. Returns its fates, corrected by what other mail has shown."""
        kinds = {result.kind: result for result in results.values()}
        if result := kinds.get(DeliveryStatus.DOWN):
            self._suspend(result, probes=1)
        elif result := kinds.get(DeliveryStatus.THROTTLED):
            if self._throttled_alone(mail_id, result):
                return {
                    to: _recast(one, DeliveryStatus.DEFERRED, one.kind is DeliveryStatus.THROTTLED)
                    for to, one in results.items()
                }
        elif DeliveryStatus.ACCEPTED in kinds:
            if mail_id in self._throttled:  # so the limit was real, and is no mail's own
                self._throttled.clear()
            self._succeed(set_out_at)
        elif result := kinds.get(DeliveryStatus.DOUBTFUL):
            self._doubt(mail_id, result)
        elif DeliveryStatus.UNSENT not in kinds:
            return self._refused(mail_id, results, set_out_at)
        return results

    def hold(self) -> float:
        """Seconds to put off a mail that may be at fault itself, so that untried mail passes it."""
        trouble = self.trouble
        age = (trouble.seen - trouble.since) / 1000 if trouble and (self._suspects or not self.paused) else 0
        return min(max(age, 0.001), LONGEST_PAUSE)

    def blames(self, doubted_at: int) -> bool:
        """Whether a mail that was doubted then, and again now, is itself at fault: other mail went between."""
        return 0 < doubted_at <= self.succeeded_at and not (self.trouble and self.trouble.paused)

    def acquit(self, mail_id: str) -> None:
        """Clear the relay of that mail's refusal."""
        self._doubted.discard(mail_id)
        self._blamed.add(mail_id)
        if self.trouble and not self.trouble.paused and not self._doubted:
            self._clear(self.trouble.seen)

    async def await_evidence(self, since: int) -> bool:
        """Wait a moment for other mail to show that a mail doubted at `since` may be to blame."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EVIDENCE):
                while self.succeeded_at < since and not self.paused:
                    self._news = self._news or asyncio.get_running_loop().create_future()
                    await asyncio.shield(self._news)
        return self.blames(since)

    async def share(self, store: Store) -> None:
        """Tell the store what this worker has seen, and learn what others have."""
        mine = Shared(self.trouble, self.succeeded_at, self._cleared_at)
        shared = await asyncio.to_thread(share, store, self.name, mine)
        if shared.succeeded_at > self.succeeded_at:
            self._succeed(shared.succeeded_at)
        self._clear(shared.cleared_at)
        if self.trouble is mine.trouble and shared.trouble and shared.trouble.seen > self._cleared_at:
            self.trouble = shared.trouble
            if self._new and shared.trouble.paused and not self.paused:  # or a loop of `work()` would hammer the relay
                self._resume_at = time.monotonic() + INHERITED_PAUSE - max(self._now() - shared.trouble.seen, 0) / 1000
        self._new = False

    def _succeed(self, set_out_at: int) -> None:
        self.succeeded_at = max(self.succeeded_at, set_out_at)
        for mails in (self._doubted, self._blamed, self._alike, self._suspects):
            mails.clear()
        self._clear(set_out_at)
        self._announce()

    def _clear(self, at: int) -> None:
        self._cleared_at = max(self._cleared_at, at)
        if self.trouble and at >= self.trouble.seen:  # what happened before it proves nothing about now
            if self._pause:
                log.info("relay %s: sending again", self.name)
            self.trouble, self.troubled, self._pause, self._resume_at = None, False, 0, 0

    def _doubt(self, mail_id: str, result: RecipientResult) -> None:
        """One such mail holds up no other: the next is the test."""
        self._doubted.add(mail_id)
        self._suspect(mail_id)
        if len(self._doubted | self._blamed) >= RUN:
            self._suspend(result, probes=RUN)
        else:
            self._note(result)

    def _throttled_alone(self, mail_id: str, result: RecipientResult) -> bool:
        """Only a mail's first throttling pauses the relay. True once it is plain that the limit is its own."""
        now, known = self._now(), self._throttled.get(mail_id)
        if not known:
            recent = list(self._throttled.items())[1 - RUN :]
            self._throttled = {other: _Throttled(one.since, one.seen) for other, one in recent}
            self._throttled[mail_id] = _Throttled(now, now)
            self._suspend(result, probes=1)
            return False
        others_went, known.seen = self.succeeded_at >= known.seen, now
        known.strikes += others_went
        if others_went and known.strikes >= STRIKES:
            return True
        self._note(result, since=known.since)
        return False

    def _refused(self, mail_id: str, results: Results, set_out_at: int) -> Results:
        """Ordinary refusals are the mail's own, until there is a run of them."""
        last_suspect = self._doubted == {mail_id} or list(self._throttled) == [mail_id]
        if self.trouble and (self.trouble.down or last_suspect):  # it answers, and in other words than before
            self._clear(set_out_at)
        self._doubted.discard(mail_id)
        result = next(filter(_may_be_ours, results.values()), None)
        if not result:
            return results
        codes = match[0] if (match := _CODES.match(result.reply)) else result.kind.name
        if codes != self._alike_codes:
            self._alike_codes, self._alike = codes, set()
        if len(self._alike - {mail_id}) < RUN and not (self.trouble and self.trouble.alike == codes):
            self._alike.add(mail_id)
            return results
        self._suspect(mail_id)
        self._suspend(result, probes=RUN, alike=codes)
        # One that may have been delivered keeps that fate, and uses its attempt.
        return {
            to: _recast(one, DeliveryStatus.DOUBTFUL, _may_be_ours(one) and one.kind is not DeliveryStatus.UNKNOWN)
            for to, one in results.items()
        }

    def _suspect(self, mail_id: str) -> None:
        if len(self._suspects) < BATCH:
            self._suspects.add(mail_id)

    def _suspend(self, result: RecipientResult, probes: int, alike: str = "") -> None:
        self._note(result, alike=alike, paused=True)
        if not self.paused:
            brief = probes == RUN and len(self._suspects) < BATCH
            self._pause = FIRST_PAUSE if brief else min(self._pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
            self._resume_at, self._probes = time.monotonic() + self._pause, probes
            self._doubted.clear()
            log.warning("relay %s: paused for %.0f s: %s", self.name, self._pause, result.reply)
            self._announce()

    def _note(self, result: RecipientResult, since: int = 0, alike: str = "", paused: bool = False) -> None:
        now = max(self._now(), self._cleared_at + 1)
        trouble = Trouble(result.reply, since or now, now, paused, down=result.kind is DeliveryStatus.DOWN, alike=alike)
        self.trouble, self.troubled = trouble.joined(self.trouble), True

    def _announce(self) -> None:
        if self._news:
            self._news.set_result(None)
            self._news = None


def _may_be_ours(result: RecipientResult) -> bool:
    return (
        result.kind in (DeliveryStatus.REFUSED, DeliveryStatus.DEFERRED, DeliveryStatus.UNKNOWN)
        and not result.particular
    )


def _recast(result: RecipientResult, kind: DeliveryStatus, wanted: bool) -> RecipientResult:
    return RecipientResult(kind, result.reply, whole=result.whole) if wanted else result
