"""Checks every row, and then queues them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from mailq.api.finalize import FinalMail
from mailq.api.mail import queue_finalized
from mailq.errors import InvalidMail, TemplateError
from mailq.jobs.options import Options
from mailq.jobs.record import new_id
from mailq.merge.dry_run import check_only
from mailq.merge.grid import Row
from mailq.merge.row_mail import RowMail
from mailq.message.model import Message

KEY = "merge"  # joined with a hash of each mail
MOST_REASONS = 50
SAME_MAIL = "the same mail as a row above"
QUEUED_BEFORE = "queued by an earlier run (--again repeats it)"


class BadRows(Exception):
    """Stops the queueing before it writes."""


@dataclass
class Merge:
    row_mail: RowMail
    skip_invalid: bool
    good: int = 0
    bad: int = 0
    repeats: int = 0  # among the good
    first: Message | None = None
    _remarks: dict[str, list[int]] = field(default_factory=dict)
    _rows: dict[str, int] = field(default_factory=dict)  # by the id that each mail was given

    def queue(self, rows: Iterable[Row], options: Options, again: bool, dry_run: bool) -> None:
        options = {**options, "key": f"{KEY}:{new_id()}" if again else KEY}
        mails = self._mails(rows)
        ids = check_only(mails, options) if dry_run else queue_finalized(mails, options, bulk=True)
        for (own, number), holder in zip(self._rows.items(), ids, strict=True):
            if holder != own:  # a repeat comes back with the id of the job that has its key
                self.repeats += 1
                self._remarks.setdefault(SAME_MAIL if holder in self._rows else QUEUED_BEFORE, []).append(number)

    def remarks(self) -> Iterator[str]:
        """The rows that are bad or repeats, and why."""
        for reason, numbers in self._remarks.items():
            yield f"{'rows' if numbers[1:] else 'row'} {_ranges(numbers)}: {reason}"

    def _mails(self, rows: Iterable[Row]) -> Iterator[FinalMail]:
        for row in rows:
            try:
                mail = self.row_mail.write(row)
            except (InvalidMail, TemplateError) as error:
                self.bad += 1
                known = str(error) in self._remarks or len(self._remarks) < MOST_REASONS
                self._remarks.setdefault(str(error) if known else "other faults", []).append(row.number)
                continue
            self.good += 1
            self.first = self.first or mail.message
            if self.skip_invalid or not self.bad:
                self._rows[mail.id] = row.number
                yield mail
        if self.bad and not (self.skip_invalid and self.good):
            raise BadRows


def _ranges(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
