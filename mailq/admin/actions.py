"""Actions on jobs and queues, for the commands and the dashboard."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from mailq.errors import InvalidJob
from mailq.jobs import operations, pauses, transitions
from mailq.jobs.heartbeat import has_worker
from mailq.jobs.record import PENDING, STATES, Record, State, id_at, storable
from mailq.jobs.store import Query, Store
from mailq.words import counted

if TYPE_CHECKING:
    from mailq.deliverability.forget import Forgotten


CANCELLABLE: tuple[State, ...] = ("waiting", "failed")
DELETABLE: tuple[State, ...] = tuple(state for state in STATES if state != "running")
PURGE_PAUSE_S = 0.02  # between steps, so that other writers get their turn


class Shown(NamedTuple):
    """The jobs that a page offered an action for: those in one state, and if they were few, their ids."""

    state: str
    queue: str
    ids: Sequence[str]
    counted_at: int | None = None
    total: int | None = None


class Selection:
    """The jobs that an action applies to: those that match any of the queries."""

    def __init__(self, store: Store, *queries: Query) -> None:
        self.store, self.queries = store, queries
        self.ids = [id for query in queries for id in query.ids or ()]  # empty when only filters select them

    @classmethod
    def by_ids(cls, store: Store, ids: Sequence[str]) -> Selection:
        return cls(store, Query(ids=[storable(id.strip(), 64) for id in ids]))

    @classmethod
    def as_shown(cls, store: Store, shown: Shown) -> Selection:
        """Without the jobs that have come into that state since, or have left it."""
        states = [one for one in STATES if one == shown.state]
        if not states and (shown.state or not shown.ids):  # it must not mean everything
            raise InvalidJob("Name a job, or a state.")
        query = Query(states=states or STATES, queue=shown.queue or None)
        if shown.ids:
            return cls(store, replace(query, ids=cls.by_ids(store, shown.ids).ids))
        if (at := shown.counted_at) is None:
            return cls(store, query)
        if shown.state not in PENDING:
            return cls(store, replace(query, ended_before=at + 1))
        # An old job may be waiting again. A person's retry shows in its due time; other ways back, in the total.
        now = store.now()
        found = cls(store, replace(query, before=id_at(at + 1)))._only(
            lambda job: not (job.revived and not job.attempts and at < job.due <= now)
        )
        if shown.total is not None and len(found.ids) > shown.total:
            raise InvalidJob(
                f"Nothing was done: you were asked about {counted(shown.total, 'job')}, and there are now"
                f" {len(found.ids):,}. Go back and look again."
            )
        return found

    def narrowed(self, states: Collection[str]) -> Selection:
        """Only those that are in one of `states` now, so that jobs that come later are left alone."""
        return self._only(lambda record: record.state in states)

    def _only(self, wanted: Callable[[Record], bool]) -> Selection:
        queries = [
            replace(query, ids=ids)
            for query in self.queries
            for page in operations.pages(self.store, query)
            if (ids := [record.id for record in page if wanted(record)])
        ]
        return Selection(self.store, *queries)

    def states_by_id(self) -> dict[str, State]:
        """The state of each job that was named by its id and exists."""
        pages = operations.pages(self.store, Query(ids=self.ids)) if self.ids else ()
        return {record.id: record.state for page in pages for record in page}

    def retry(self) -> list[str]:
        """Returns the ids of those retried."""
        return [id for query in self.queries for id in operations.edit(self.store, query, transitions.revived)]

    def cancel(self) -> list[str]:
        """Returns the ids of those cancelled."""
        return [id for query in self.queries for id in operations.edit(self.store, query, transitions.cancelled)]

    def delete(self) -> int:
        """Returns how many were deleted."""
        return sum(operations.delete(self.store, query) for query in self.queries)


def pause(store: Store, queue: str) -> bool:
    """`*` stands for every queue. Returns whether that changed anything."""
    was_paused = queue in pauses.paused_queues(store)
    pauses.pause(store, queue)
    return not was_paused


def lift_pause(store: Store, queue: str) -> bool:
    """Undo one `pause`, and no other. Returns whether that changed anything."""
    was_paused = queue in pauses.paused_queues(store)
    pauses.lift(store, queue)
    return was_paused


def lift_every_pause(store: Store) -> list[str]:
    """Returns the queues that had been paused by name."""
    named = pauses.paused_queues(store) - {pauses.ALL}
    pauses.resume(store, pauses.ALL)
    return sorted(named)


def all_paused(store: Store) -> bool:
    """Whether every queue is paused together, which resuming one of them does not lift."""
    return pauses.ALL in pauses.paused_queues(store)


def prune(store: Store, keep_s: float) -> int:
    """Delete the done and cancelled jobs that ended longer ago than that, and free their space. Returns how many."""
    pruned = operations.delete(store, operations.prunable(store, keep_s))
    while store.purge():
        time.sleep(PURGE_PAUSE_S)
    return pruned


def forget(store: Store, address: str) -> Forgotten:
    """Cancel a person's waiting mail, and remove their address from every record."""
    from mailq.deliverability import forget as forgetting  # not at the top, since every command imports this module

    return forgetting.forget(store, address)


def warnings_after_retry(store: Store, ids: Sequence[str]) -> list[str]:
    """A line for each recipient of these jobs who will be skipped again."""
    from mailq.delivery.suppression_filter import still_suppressed

    return still_suppressed(store, ids)


def warnings_after_queueing(store: Store) -> list[str]:
    """A line if nothing is there to run what was queued."""
    return [] if has_worker(store) else ["no worker has been seen lately; queued jobs wait until `mailq worker` runs"]
