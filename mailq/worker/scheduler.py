"""Adds a recurring job when its time comes: once, however many workers watch."""

from __future__ import annotations

from collections.abc import Iterable

from mailq.jobs.cron import NextRun, Schedule, next_runs
from mailq.jobs.definition import Definition
from mailq.jobs.record import Record, new_id
from mailq.jobs.store import Store
from mailq.words import moment

LONGEST_SLEEP_S = 20  # the clock may be set meanwhile, or the machine suspended


class Scheduler:
    def __init__(self, store: Store, definitions: Iterable[Definition]) -> None:
        self._store = store
        self._jobs = [(one, one.schedule) for one in definitions if one.schedule]
        self._ticks: dict[str, int] = {}

    def tick(self) -> float:
        """Add what is due. Returns the seconds until something is."""
        for definition, schedule in self._jobs:
            # A tick beyond the next one was worked out by a clock that has since been put right.
            while not (now := self._store.now()) < self._ticks.get(definition.name, 0) <= schedule.after(now):
                self._advance(definition, schedule, now)
        now = self._store.now()
        return min([LONGEST_SLEEP_S, *(max(tick - now, 1) / 1000 for tick in self._ticks.values())])

    def _advance(self, definition: Definition, schedule: Schedule, now: int) -> None:
        name, upcoming = definition.name, NextRun(str(schedule), schedule.after(now))
        stored = next_runs.get(self._store, name)
        if stored and stored.schedule != upcoming.schedule and name in self._ticks:
            # A worker that started later has another schedule. Its code is the newer, so leave the job to it.
            self._ticks[name] = upcoming.tick
            return
        if stored and stored.schedule == upcoming.schedule and stored.tick <= now:
            # The job first: if this worker dies here, the next adds it again, and the key makes that harmless.
            self._add(definition, stored.tick, now)
        # After downtime, this skips the other missed ticks.
        if next_runs.edit(self._store, lambda found: upcoming if found == stored else found, name) == upcoming:
            self._ticks[name] = upcoming.tick

    def _add(self, definition: Definition, tick: int, now: int) -> None:
        record = Record(
            id=new_id(),
            name=definition.name,
            queue=definition.queue,
            priority=definition.priority,
            key=f"cron:{definition.name}:{moment(tick):%Y-%m-%dT%H:%M:%SZ}",
            created=now,
            due=tick,
            payload=b"{}",
        )
        self._store.add([record], {})
