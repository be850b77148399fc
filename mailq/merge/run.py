"""Checks every row, and then queues them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from mailq.errors import InvalidMail, TemplateError
from mailq.jobs.options import Options
from mailq.jobs.record import new_id
from mailq.mail import queue_sealed
from mailq.merge.grid import Row
from mailq.merge.letter import Letter
from mailq.message.model import Message
from mailq.sealing import Sealed

KEY = "merge"  # joined with a hash of each mail
MOST_REASONS = 50


class BadRows(Exception):
    """Stops the queueing before it writes."""


@dataclass
class Merge:
    letter: Letter
    skip_invalid: bool
    good: int = 0
    bad: int = 0
    first: Message | None = None
    _faults: dict[str, list[int]] = field(default_factory=dict)

    def mails(self, rows: Iterable[Row]) -> Iterator[Sealed]:
        for row in rows:
            try:
                mail = self.letter.write(row)
            except (InvalidMail, TemplateError) as error:
                self.bad += 1
                known = str(error) in self._faults or len(self._faults) < MOST_REASONS
                self._faults.setdefault(str(error) if known else "other faults", []).append(row.number)
                continue
            self.good += 1
            self.first = self.first or mail.message
            if self.skip_invalid or not self.bad:
                yield mail
        if self.bad and not (self.skip_invalid and self.good):
            raise BadRows

    def queue(self, rows: Iterable[Row], again: bool, options: Options) -> int:
        """Returns how many mails were new."""
        start = new_id()  # a repeat comes back with the id of the job that has its key, which is older
        options = {**options, "key": f"{KEY}:{start}" if again else KEY}
        ids = queue_sealed(self.mails(rows), options, bulk=True)
        return len({one for one in ids if one > start})

    def faults(self) -> Iterator[str]:
        for reason, numbers in self._faults.items():
            yield f"{'rows' if numbers[1:] else 'row'} {_ranges(numbers)}: {reason}"


def _ranges(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
