"""The first page: is mail going out?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import DecodeError

from mailq.admin.counts import CountCache, Hour
from mailq.admin.problems import Problem, find_problems
from mailq.admin.status import Snapshot, take_snapshot
from mailq.words import counted

LATELY_MS = 3_600_000


class Banner(NamedTuple):
    tone: Literal["good", "warn", "bad"]
    title: str
    detail: str


@dataclass(frozen=True)
class Overview:
    status: Snapshot
    problems: list[Problem]
    hours: list[Hour]

    @property
    def wait_ms(self) -> int | None:
        return max((queue.wait_ms for queue in self.status.queues if queue.wait_ms is not None), default=None)

    @property
    def peak(self) -> int:
        """The top of the chart: a round number that can be halved."""
        most = max(hour.done + hour.failed for hour in self.hours)
        unit: int = 10 ** (len(str(most)) - 1)
        return next(unit * step for step in (2, 4, 6, 8, 10) if unit * step >= most)

    def banners(self) -> list[Banner]:
        """Never empty. The worst comes first."""
        if self.problems:
            return [
                Banner(
                    "bad" if one.alarm else "warn", one.title[0].upper() + one.title[1:], one.detail.replace("`", "")
                )
                for one in self.problems
            ]
        workers = self.status.workers
        who = f"{counted(len(workers), 'worker')} running" if workers else "A worker ran lately"
        title = "Mail is going out" if self.status.now - self.status.accepted_at < LATELY_MS else "Ready to send"
        return [Banner("good", title, f"{who}, and no relay or queue is paused.")]


def take_overview(cache: CountCache) -> Overview:
    snapshot = take_snapshot(cache.store, cache.counts())
    try:
        problems = find_problems(snapshot, cache.store)
    except (DecodeError, RecursionError):
        problems = [
            Problem("failed", "a failed mail's record is damaged", "see `mailq failed`"),
            *find_problems(snapshot),
        ]
    return Overview(snapshot, problems, cache.hours())
