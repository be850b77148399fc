"""What a person can do to jobs and queues."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from mailq.errors import InvalidJob
from mailq.jobs import operations, pauses, transitions
from mailq.jobs.record import PENDING, STATES, id_at
from mailq.jobs.store import Query, Store


class Selection(NamedTuple):
    """One job, or all that are in one state."""

    id: str = ""
    state: str = ""
    queue: str = ""
    seen_at: int | None = None  # when the person looked at them; jobs that came later are left alone

    def query(self) -> Query:
        if self.id:
            return Query(ids=[self.id])
        if not (states := [state for state in STATES if state == self.state]):  # it must not mean everything
            raise InvalidJob("Name a job, or a state.")
        query = Query(states=states, queue=self.queue or None)
        if self.seen_at is None:
            return query
        end = self.seen_at + 1
        return replace(query, before=id_at(end)) if self.state in PENDING else replace(query, ended_before=end)


def retry(store: Store, jobs: Selection) -> int:
    """Returns how many were retried."""
    return len(operations.edit(store, jobs.query(), transitions.revived))


def cancel(store: Store, jobs: Selection) -> int:
    """Returns how many were cancelled."""
    return len(operations.edit(store, jobs.query(), transitions.cancelled))


def delete(store: Store, jobs: Selection) -> int:
    """Returns how many were deleted."""
    return operations.delete(store, jobs.query())


def set_paused(store: Store, queue: str, paused: bool) -> bool:
    """`*` stands for every queue. Returns whether that changed anything."""
    before = pauses.paused_queues(store)
    (pauses.pause if paused else pauses.resume)(store, queue)
    return pauses.paused_queues(store) != before
