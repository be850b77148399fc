"""One attempt at one stored mail: who still needs it, and the record of what becomes of them."""

from __future__ import annotations

from asyncio import Future
from collections.abc import Mapping

from mailq.delivery.progress import BARRED, OPEN, Progress, Recipient, load_progress, note
from mailq.delivery.rate.limiter import RateWait
from mailq.drivers.base import Results
from mailq.jobs.handler import Run
from mailq.message.model import Message

_UNTRIED = Recipient("waiting", "")
_PACES = RateWait(), RateWait(bulk=True)


class DeliveryAttempt:
    def __init__(self, run: Run, message: Message) -> None:
        record = run.record
        self.run, self.owned, self.pace = run, run.owned, _PACES[record.priority < 0]
        if record.result is None:
            self.waiting = message.recipients()
            self.progress = Progress(message.message_id, dict.fromkeys(self.waiting, _UNTRIED), record.revived)
            return
        self.progress = progress = load_progress(record.result)
        if progress.revived != record.revived:  # a person asked, so those who have no copy get another try
            progress.recipients |= dict.fromkeys(progress.having(*BARRED, "bounced"), _UNTRIED)
            progress.revived, progress.doubted_at, progress.rest, progress.rejected = record.revived, {}, [], False
        still_open = progress.having(*OPEN)
        self.waiting = [address for address in progress.rest or still_open if address in still_open]
        progress.rest = []

    def keep(self, results: Results) -> Future[None]:
        note(self.progress, results)
        return self.run.save(self.progress.dump())

    def skip(self, reasons: Mapping[str, str]) -> None:
        self.progress.recipients |= {address: Recipient("suppressed", why) for address, why in reasons.items()}
        self.waiting = [address for address in self.waiting if address not in reasons]
        self.keep({})

    def adjourn(self, rest: Results) -> None:
        """The rate cut this attempt short. The next run goes on with these, as the same attempt."""
        self.progress.rest = list(rest)
        self.keep(rest)
