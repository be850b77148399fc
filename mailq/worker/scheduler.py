"""Adds a recurring job when its time comes: once, however many workers watch."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from mailq.jobs.cron import Schedule
from mailq.jobs.definition import Definition
from mailq.jobs.info import moment
from mailq.jobs.record import Record, new_id
from mailq.jobs.store import Store, Swap

LONGEST_SLEEP = 20  # the clock may be set meanwhile, or the machine suspended


class _Next(Struct, frozen=True):
    """Stored as `cron:NAME`."""

    schedule: str
    tick: int


class Scheduler:
    def __init__(self, store: Store, definitions: Iterable[Definition]) -> None:
        self._store = store
        self._jobs = [(one, one.schedule) for one in definitions if one.schedule]
        self._ticks: dict[str, int] = {}

    def tick(self) -> float:
        """Add what is due. Returns the seconds until something is."""
        for definition, schedule in self._jobs:
            while self._ticks.get(definition.name, 0) <= (now := self._store.now()):
                self._advance(definition, schedule, now)
        now = self._store.now()
        return min([LONGEST_SLEEP, *(max(tick - now, 1) / 1000 for tick in self._ticks.values())])

    def _advance(self, definition: Definition, schedule: Schedule, now: int) -> None:
        name = f"cron:{definition.name}"
        value = self._store.get([name]).get(name)
        stored = msgspec.json.decode(value, type=_Next) if value else None
        if stored and stored.schedule == str(schedule):
            if stored.tick > now:
                self._ticks[definition.name] = stored.tick
                return
            # The job first: if this worker dies here, the next adds it again, and the key makes that harmless.
            self._add(definition, stored.tick, now)
        elif stored and definition.name in self._ticks:
            # A worker that started later has another schedule. Its code is the newer, so leave the job to it.
            self._ticks[definition.name] = schedule.after(now)
            return
        upcoming = _Next(str(schedule), schedule.after(now))  # after downtime, this skips the other missed ticks
        if self._store.swap([Swap(name, value, msgspec.json.encode(upcoming).decode())])[0]:
            self._ticks[definition.name] = upcoming.tick

    def _add(self, definition: Definition, tick: int, now: int) -> None:
        record = Record(
            id=new_id(),
            name=definition.name,
            queue=definition.queue,
            priority=definition.priority,
            key=f"cron:{definition.name}:{moment(tick):%Y-%m-%dT%H:%M:%SZ}",
            created=now,
            due=now,
            payload=b"{}",
        )
        self._store.add([record], {})
