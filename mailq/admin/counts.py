"""A cache of job counts, which keeps slow counts off the path of a page.

A store may have to walk a million index entries to count them. Small counts are taken at each request. Large
ones are remembered, and taken again in the background for as long as somebody looks.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import NamedTuple

from mailq.jobs.record import State
from mailq.jobs.store import Store

Counts = dict[tuple[str, State], int]

HOUR_MS = 3_600_000
HOURS = 24
LARGE = 5_000  # records
SLOW_S = 0.25
COUNT_WAIT_S = 0.02  # what a scrape, or the page after a button, spends on large counts
TTL_FACTOR = 10  # a large count is not taken again for this many times as long as it took
TOO_OLD_S = 90
PAST_HOUR_TTL_S = 60  # for the count of an hour that is over, which only a person can change

# Apart, so that a long history does not delay the counts that people watch.
_GROUPS: tuple[tuple[State, ...], ...] = (("waiting", "running"), ("failed",), ("done", "cancelled"))


class Hour(NamedTuple):
    start: int
    done: int
    failed: int


class _Count:
    def __init__(self, count: Callable[[], Counts], min_ttl_s: float = 0) -> None:
        self._count, self._min_ttl_s = count, min_ttl_s
        self._lock = threading.Lock()
        self.counts: Counts = {}
        self.at = self.ttl_s = -math.inf
        self.cost_s = 0.0
        self.costly = self.refreshing = False

    def take(self) -> None:
        asked = monotonic()
        with self._lock:
            if self.at > asked:  # another thread began after this one asked
                return
            at = monotonic()
            self.counts = self._count()
            self.cost_s = cost_s = monotonic() - at
            self.costly = cost_s > SLOW_S or sum(self.counts.values()) > LARGE
            self.at, self.ttl_s = at, max(self._min_ttl_s, max(TTL_FACTOR * cost_s, 1) if self.costly else 0)

    def refresh(self) -> None:
        try:
            self.take()
        finally:
            self.refreshing = False


class CountCache:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._states = [_Count(partial(store.counts, states)) for states in _GROUPS]
        self._hours: dict[tuple[int, bool], _Count] = {}
        self._background = ThreadPoolExecutor(1, "mailq-count")  # its errors are left for the page's own queries
        self._invalidated_at = -math.inf

    def invalidate(self) -> None:
        """After a person's action, whose effect must show: each count is taken again, or is `outdated` until it is."""
        self._invalidated_at = monotonic()

    def counts(self, wait: bool = False) -> Counts:
        """A large count that is due to be taken again is given as it was, unless `wait` is set and it is quick."""
        until = (monotonic() if wait else self._invalidated_at) + COUNT_WAIT_S
        return {key: n for one in self._states for key, n in self._read(one, not one.costly, until).items()}

    def counted_at(self, state: str) -> int:
        """When the count of that state was taken, on the store's clock."""
        count = next(one for one, states in zip(self._states, _GROUPS, strict=True) if state in states)
        return self.store.now() - round((monotonic() - count.at) * 1000)

    def hours(self) -> list[Hour]:
        """What ended in each of the last hours. The last is the one under way."""
        current = self.store.now() // HOUR_MS * HOUR_MS
        keys = [(current - back * HOUR_MS, back > 0) for back in reversed(range(HOURS))]
        self._hours = hours = {key: self._hours.get(key) or self._hour(*key) for key in keys}
        small = not any(one.costly for one in self._states)
        counted = {
            start: self._read(one, small, self._invalidated_at + COUNT_WAIT_S) for (start, _), one in hours.items()
        }
        return [Hour(start, total(one, ["done"]), total(one, ["failed"])) for start, one in counted.items()]

    def outdated(self) -> bool:
        """Whether a count that is being taken again is so old that a page should say so."""
        since = max(monotonic() - TOO_OLD_S, self._invalidated_at)
        return any(one.refreshing and one.at < since for one in [*self._states, *self._hours.values()])

    def _hour(self, start: int, over: bool) -> _Count:
        return _Count(
            lambda: self.store.counts(("done", "failed"), (start, start + HOUR_MS)), PAST_HOUR_TTL_S if over else 0
        )

    def _read(self, count: _Count, small: bool, until: float) -> Counts:
        """A count that is not small is waited for only if it should be in by `until`, or has no old value to show."""
        if count.at >= self._invalidated_at and monotonic() < count.at + count.ttl_s:
            return count.counts
        if small or count.at == -math.inf or monotonic() + count.cost_s < until:
            count.take()
        elif not count.refreshing:
            count.refreshing = True
            self._background.submit(count.refresh)
        return count.counts


def total(counts: Counts, states: Iterable[State], queue: str | None = None) -> int:
    return sum(n for (name, state), n in counts.items() if state in states and queue in (None, name))
