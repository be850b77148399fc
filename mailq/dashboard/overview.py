"""Is mail going out? The facts of the first page, and what follows from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mailq.admin.counts import CountCache, Hour
from mailq.dashboard.formats import span
from mailq.delivery.trouble import Trouble, troubles
from mailq.jobs.heartbeat import WorkerInfo, has_worker, workers
from mailq.jobs.operations import oldest_waits
from mailq.jobs.pauses import ALL, paused_queues
from mailq.jobs.record import STATES, State
from mailq.words import counted

BEHIND_MS = 5 * 60_000  # a due job that has waited this long is worth a warning


class QueueRow(NamedTuple):
    name: str
    counts: dict[State, int]
    wait: int | None  # of the longest due
    paused: bool


class Finding(NamedTuple):
    tone: Literal["good", "warn", "bad"]
    title: str
    detail: str


@dataclass(frozen=True)
class Overview:
    now: int
    queues: list[QueueRow]
    all_paused: bool
    workers: list[WorkerInfo]
    attended: bool  # also by a worker that cron starts now and then
    troubles: dict[str, Trouble]
    hours: list[Hour]

    def total(self, state: State) -> int:
        return sum(queue.counts[state] for queue in self.queues)

    @property
    def wait(self) -> int | None:
        return max((queue.wait for queue in self.queues if queue.wait is not None), default=None)

    @property
    def peak(self) -> int:
        """The top of the chart: a round number that can be halved."""
        most = max(hour.done + hour.failed for hour in self.hours)
        unit: int = 10 ** (len(str(most)) - 1)
        return next(unit * step for step in (2, 4, 6, 8, 10) if unit * step >= most)

    def findings(self) -> list[Finding]:
        """Never empty. The worst comes first."""
        if problems := sorted(self._problems(), key=lambda one: one.tone != "bad"):
            return problems
        who = f"{counted(len(self.workers), 'worker')} running" if self.workers else "A worker ran lately"
        at_work = f"{who}, and no relay or queue is paused."
        if any(hour.done for hour in self.hours[-2:]):
            return [Finding("good", "Mail is going out", at_work)]
        return [Finding("good", "Ready to send", at_work)]

    def _problems(self) -> Iterator[Finding]:
        for name, trouble in self.troubles.items():
            title = "Sending is paused" if trouble.paused else "Some mail is held up"
            title += f" on relay {name}" if name != "default" else ""
            lasted = span(max(self.now - trouble.since, 0))
            detail = f"For {lasted}, and no attempts are used meanwhile: {trouble.reason}"
            yield Finding("bad" if trouble.paused else "warn", title, detail)
        if not self.attended:
            tone: Literal["warn", "bad"] = "warn" if self.wait is None else "bad"
            yield Finding(tone, "No worker is running", "Nothing goes out until one runs. Start it with: mailq worker")
        if self.all_paused:
            yield Finding("warn", "All queues are paused", "Jobs are kept, and run when you resume.")
            return
        for queue in self.queues:
            if queue.paused:
                yield Finding("warn", f"Queue {queue.name} is paused", "Its jobs are kept, and run when you resume it.")
            elif queue.wait is None or not self.attended:
                continue
            elif self.workers and all(one.queues and queue.name not in one.queues for one in self.workers):
                yield Finding("bad", f"No worker takes queue {queue.name}", "Start one with it, or without --queue.")
            elif queue.wait > BEHIND_MS and not self.troubles:
                yield Finding("warn", f"Queue {queue.name} is behind", f"A job has been due for {span(queue.wait)}.")
        done, failed = sum(hour.done for hour in self.hours[-2:]), sum(hour.failed for hour in self.hours[-2:])
        if failed > done:
            lately = span(self.now - self.hours[-2].start)
            yield Finding("bad", "Jobs are failing", f"{failed:,} failed and {done:,} done in the last {lately}.")


def survey(tally: CountCache) -> Overview:
    store = tally.store
    counts, waits, paused = tally.counts(), oldest_waits(store), paused_queues(store)
    names = sorted({*(name for name, _ in counts), *waits, *paused} - {ALL})
    queues = [
        QueueRow(name, {state: counts.get((name, state), 0) for state in STATES}, waits.get(name), name in paused)
        for name in names
    ]
    return Overview(
        store.now(), queues, ALL in paused, workers(store), has_worker(store), troubles(store), tally.hours()
    )
