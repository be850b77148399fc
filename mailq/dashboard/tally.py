"""Counts, kept off the path of a page where they take long.

A store may have to walk a million index entries to count them. Small counts are taken at each request. Large
ones are remembered, and taken again in the background for as long as somebody looks.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import NamedTuple

from mailq.errors import StoreError
from mailq.jobs.record import State
from mailq.jobs.store import Store

Counts = dict[tuple[str, State], int]

HOUR = 3_600_000
HOURS = 24
LARGE = 5_000  # records
SLOW = 0.25  # seconds
REST = 10  # a large count is not taken again for this many times as long as it took
TOO_OLD = 30  # seconds past its rest, after which a page waits for a new count
SETTLED = 60  # seconds of rest for an hour that is over, which only a person can change

# Apart, so that a long history does not delay the counts that people watch.
_GROUPS: tuple[tuple[State, ...], ...] = (("waiting", "running"), ("failed",), ("done", "cancelled"))


class Hour(NamedTuple):
    start: int
    done: int
    failed: int


class _Taken(NamedTuple):
    counts: Counts
    at: float
    rest: float


class _Count:
    def __init__(self, count: Callable[[], Counts], rest: float = 0) -> None:
        self._count, self._rest = count, rest
        self._taken: _Taken | None = None
        self._counting = threading.Lock()

    def read(self, since: float, patient: bool) -> Counts:
        """Counts taken after `since`. Unless `patient`, ones that are due to be taken again will do."""
        taken, now = self._taken, monotonic()
        if taken and taken.rest and taken.at >= since:
            overdue = now - taken.at - taken.rest
            if overdue < 0:
                return taken.counts
            if not patient and overdue < TOO_OLD:
                if self._counting.acquire(blocking=False):
                    threading.Thread(target=self._refresh, name="mailq-count", daemon=True).start()
                return taken.counts
        with self._counting:
            return self._taken.counts if self._taken and self._taken.at > now else self._take()

    def _refresh(self) -> None:
        try:
            with suppress(StoreError):  # the page's own queries report it
                self._take()
        finally:
            self._counting.release()

    def _take(self) -> Counts:
        at = monotonic()
        counts = self._count()
        cost = monotonic() - at
        costly = cost > SLOW or sum(counts.values()) > LARGE
        self._taken = _Taken(counts, at, max(self._rest, max(REST * cost, 1) if costly else 0))
        return counts


class Tally:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._states = [_Count(partial(store.counts, states)) for states in _GROUPS]
        self._hours: dict[tuple[int, bool], _Count] = {}
        self._since = 0.0

    def forget(self) -> None:
        """After a person's action, whose effect must show at once."""
        self._since = monotonic()

    def counts(self, patient: bool = False) -> Counts:
        return {key: n for count in self._states for key, n in count.read(self._since, patient).items()}

    def hours(self) -> list[Hour]:
        """What ended in each of the last hours. The last is the one under way."""
        current = self.store.now() // HOUR * HOUR
        keys = [(current - back * HOUR, back > 0) for back in reversed(range(HOURS))]
        self._hours = hours = {key: self._hours.get(key) or self._hour(*key) for key in keys}
        counted = {start: count.read(self._since, False) for (start, _), count in hours.items()}
        return [Hour(start, total(one, ["done"]), total(one, ["failed"])) for start, one in counted.items()]

    def _hour(self, start: int, over: bool) -> _Count:
        return _Count(lambda: self.store.counts(("done", "failed"), (start, start + HOUR)), SETTLED if over else 0)


def total(counts: Counts, states: Iterable[State], queue: str | None = None) -> int:
    return sum(n for (name, state), n in counts.items() if state in states and queue in (None, name))


def oldest_waits(store: Store) -> dict[str, int]:
    """For each queue with a job that is due, the milliseconds for which the longest due has waited."""
    heads, now = store.lanes(), store.now()
    return {head.queue: now - head.due for head in sorted(heads, key=lambda head: -head.due) if head.due <= now}
