"""What `mailq status --check` counts as wrong."""

from __future__ import annotations

from typing import Any

from mailq.cli.output import span
from mailq.delivery.progress import BARRED, OPEN, load_progress
from mailq.jobs.operations import pages
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.words import counted

HOUR_MS = 3_600_000


def problems(store: Store, report: dict[str, Any], max_age: float) -> list[str]:
    found = [
        f"sending is {'partly ' * one['partly']}paused on relay {name}: {one['reason']}"
        for name, one in report["paused_relays"].items()
    ]
    recent = Query(states=["failed"], ended_after=store.now() - HOUR_MS)
    if failed := sum(not _only_refused(record) for page in pages(store, recent) for record in page):
        found.append(f"{counted(failed, 'job')} failed in the last hour; see `mailq failed`")
    for name, queue in report["queues"].items():
        if (age := queue["oldest_due_seconds"] or 0) > max_age:
            why = "the queue is paused" if queue["paused"] else "" if report["workers"] else "no worker is running"
            found.append(f"a job in queue {name} has been due for {span(age)}{why and '; '}{why}")
    return found


def _only_refused(record: Record) -> bool:
    """A mistyped address is no reason to wake anyone."""
    if not (record.lane and record.result):
        return False
    progress = load_progress(record.result)
    return bool(progress.having(*BARRED)) and not (progress.rejected or progress.having(*OPEN))
