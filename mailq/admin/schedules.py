"""The recurring jobs, each with its next run."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from mailq.jobs.cron import next_runs
from mailq.jobs.definition import registry
from mailq.jobs.store import Store
from mailq.words import moment

Status = Literal["scheduled", "new", "overdue"]

OVERDUE_MS = 60_000
STATUS_NOTES: dict[Status, str] = {
    "scheduled": "",
    "new": "No worker has seen this schedule yet. Start or restart one with --app.",
    "overdue": "No worker has added this run. Either none that knows the job is running, or it is gone from the code.",
}


@dataclass(frozen=True)
class RecurringJob:
    name: str
    schedule: str
    timezone: str
    queue: str | None  # known only where the job is registered
    next_run: datetime
    status: Status


def list_schedules(store: Store) -> list[RecurringJob]:
    """Those that workers have seen, and those that this process has registered. The soonest comes first."""
    now, found = store.now(), {}
    stored = dict(next_runs.items(store))
    for name, run in stored.items():
        line, zone = run.line_and_zone()
        queue = registry[name].queue if name in registry else None
        status: Status = "overdue" if run.tick < now - OVERDUE_MS else "scheduled"
        found[name] = RecurringJob(name, line, zone, queue, moment(run.tick), status)
    for name, definition in list(registry.items()):
        if (schedule := definition.schedule) and (name not in stored or stored[name].schedule != str(schedule)):
            next_run = moment(schedule.after(now))
            found[name] = RecurringJob(name, schedule.line, str(schedule.zone), definition.queue, next_run, "new")
    return sorted(found.values(), key=lambda one: (one.next_run, one.name))


def forget_schedule(store: Store, name: str) -> bool:
    """Take a job that is gone from the code off the list. False if it was not on it."""
    known = next_runs.get(store, name) is not None
    next_runs.set(store, None, name)
    return known
