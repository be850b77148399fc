"""Whether a relay is in trouble, judged from the fates of the mail that went by it."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress

from mailq.delivery.trouble import Shared, Trouble, share
from mailq.drivers.parcel import Fate, Fates, Kind
from mailq.jobs.handler import Allowance
from mailq.jobs.store import Store

RUN = 10  # this many mails refused in a row are the sender's trouble
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
EVIDENCE = 1.0  # seconds that a doubtful mail waits for another to go

_CODES = re.compile(r"\d{3}( \d\.\d+\.\d+)?|sendmail [^:]*|")

log = logging.getLogger("mailq")


class Health:
    def __init__(self, name: str, now: Callable[[], int]) -> None:
        self.name = name
        self.trouble: Trouble | None = None
        self.succeeded_at = 0  # when the latest mail that was accepted set out
        self.troubled = False  # whether this process met the trouble itself
        self._now = now
        self._dismissed = 0
        self._pause = 0.0
        self._resume_at = 0.0
        self._probes = 1
        self._doubted: set[str] = set()
        self._alike: tuple[str, set[str]] = ("", set())
        self._news: asyncio.Future[None] | None = None

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._resume_at

    def allow(self, wanted: int, in_flight: int) -> Allowance:
        """All that is wanted while it is well; none during a pause; after one, enough to probe."""
        if self.paused:
            return Allowance(0, self._resume_at - time.monotonic())
        if self._pause:
            return Allowance(0 if in_flight else min(wanted, self._probes), 0.05)
        return Allowance(wanted)

    def observe(self, mail_id: str, fates: Fates, set_out_at: int) -> Fates:
        """Learn from one transaction. Returns its fates, with a run of like refusals turned doubtful."""
        kinds = {fate.kind: fate for fate in fates.values()}
        if fate := kinds.get(Kind.DOWN) or kinds.get(Kind.THROTTLED):
            self._suspend(fate, probes=1)
        elif Kind.ACCEPTED in kinds:
            self._succeed(set_out_at)
        elif fate := kinds.get(Kind.DOUBTFUL):
            self._doubt(mail_id, fate)
        elif suspects := [fate for fate in fates.values() if _may_be_ours(fate)]:
            fate, codes = suspects[0], _codes(suspects[0])
            if codes != self._alike[0]:
                self._alike = (codes, set())
            if len(self._alike[1] - {mail_id}) < RUN and not (self.trouble and self.trouble.alike == codes):
                self._alike[1].add(mail_id)
                return fates
            self._suspend(fate, probes=RUN, alike=codes)
            # One that may have been delivered keeps that fate, and uses its attempt.
            held = [fate for fate in suspects if fate.kind is not Kind.UNKNOWN]
            return {to: Fate(Kind.DOUBTFUL, fate.reply) if fate in held else fate for to, fate in fates.items()}
        return fates

    def acquit(self, mail_id: str) -> None:
        """That mail's refusal was its own fault after all."""
        self._doubted.discard(mail_id)
        if not self._doubted and not self._pause:
            self.trouble, self._dismissed = None, self._now()

    async def share(self, store: Store) -> None:
        """Tell the store what this worker has seen, and learn what others have."""
        mine = Shared(self.trouble, self.succeeded_at)
        shared = await asyncio.to_thread(share, store, self.name, mine, self._dismissed)
        if shared.succeeded_at > self.succeeded_at:
            self._succeed(shared.succeeded_at)
        if self.trouble is mine.trouble and shared.trouble and shared.trouble.seen > self.succeeded_at:
            self.trouble = shared.trouble

    async def await_evidence(self, since: int) -> bool:
        """Wait a moment for a mail that set out after `since` to be accepted."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EVIDENCE):
                while self.succeeded_at < since and not self.paused:
                    self._news = self._news or asyncio.get_running_loop().create_future()
                    await asyncio.shield(self._news)
        return self.succeeded_at >= since

    def _succeed(self, set_out_at: int) -> None:
        self.succeeded_at = max(self.succeeded_at, set_out_at)
        if self._alike[0]:
            self._alike = ("", set())
        if self.trouble and set_out_at >= self.trouble.seen:  # an earlier one proves nothing about now
            if self._pause:
                log.info("relay %s: sending again", self.name)
            self.trouble, self._pause, self._resume_at = None, 0, 0
            self._doubted.clear()
        self._announce()

    def _doubt(self, mail_id: str, fate: Fate) -> None:
        """One such mail holds up no other: the next is the test."""
        self._doubted.add(mail_id)
        if len(self._doubted) >= RUN:
            self._suspend(fate, probes=RUN)
        else:
            self._note(fate)

    def _suspend(self, fate: Fate, probes: int, alike: str = "") -> None:
        self._note(fate, alike)
        if not self.paused:
            self._pause = min(self._pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
            self._resume_at, self._probes = time.monotonic() + self._pause, probes
            self._doubted.clear()
            log.warning("relay %s: paused for %.0f s: %s", self.name, self._pause, fate.reply)
            self._announce()

    def _note(self, fate: Fate, alike: str = "") -> None:
        now, old, self.troubled = self._now(), self.trouble, True
        self.trouble = Trouble(fate.reply, old.since if old else now, now, alike or (old.alike if old else ""))

    def _announce(self) -> None:
        if self._news:
            self._news.set_result(None)
            self._news = None


def _may_be_ours(fate: Fate) -> bool:
    return fate.kind in (Kind.REFUSED, Kind.DEFERRED, Kind.UNKNOWN) and not fate.particular


def _codes(fate: Fate) -> str:
    match = _CODES.match(fate.reply)
    return (match and match[0]) or fate.kind.name
