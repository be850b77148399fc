"""Cancelling a batch: its waiting jobs at once, and each running job if it comes back to wait."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from mailq.jobs import batch_state, transitions
from mailq.jobs.batch_members import batch_tag
from mailq.jobs.batch_state import Cancel, cancels
from mailq.jobs.lock import Lock
from mailq.jobs.operations import PAGE, edit
from mailq.jobs.record import Record, State
from mailq.jobs.store import Query, Store

RELEASE_S = 2  # in which workers give back the jobs of a paused batch that they have not started
POLL_S = 1

# A failed job as it must be so that only a person can put it back; None if it is so already.
KeepFailed = Callable[[Record], Record | None]

_UNFINISHED: tuple[State, ...] = ("waiting", "running", "failed")


def cancel_batch(store: Store, name: str, keep_failed: KeepFailed) -> int:
    """Returns how many jobs were cancelled at once. The batch's pause is lifted."""
    batch_state.pause_batch(store, name)
    with Lock(store, batch_tag(name)):  # a call that is writing the batch finishes first
        batch_state.pause_batch(store, name)  # again, if that call ended an earlier cancel
        deadline = time.monotonic() + RELEASE_S
        while store.batch_counts(name).get("running") and time.monotonic() < deadline:
            time.sleep(0.05)
        count, running = _cancel(store, [Query(tag=batch_tag(name), states=_UNFINISHED)], keep_failed)
        cancels.set(store, Cancel(running) if running else None, name)
        batch_state.resume_batch(store, name)
    return count


def finish_cancels(store: Store, keep_failed: KeepFailed) -> float:
    """A worker's task."""
    for name, _ in cancels.items(store):
        if not cancel_returned(store, name, keep_failed):
            batch_state.end_cancel(store, name)
    return POLL_S


def cancel_returned(store: Store, name: str, keep_failed: KeepFailed = lambda _: None) -> bool:
    """Cancel the jobs that were running at the batch's cancel, and wait now. True if any still runs."""
    if not (cancel := cancels.get(store, name)):
        return False
    ids = cancel.running
    queries = (Query(ids=ids[start : start + PAGE], states=_UNFINISHED) for start in range(0, len(ids), PAGE))
    if (running := _cancel(store, queries, keep_failed)[1]) and len(running) < len(ids):
        cancels.edit(store, lambda now: replace(now, running=running) if now and now.running == ids else now, name)
    return bool(running)


def _cancel(store: Store, queries: Iterable[Query], keep_failed: KeepFailed) -> tuple[int, list[str]]:
    """How many were cancelled, and which are running. In one pass, so that none is missed as it changes state."""
    states: dict[str, State] = {}

    def change(record: Record, now: int) -> Record | None:
        states[record.id] = record.state
        return keep_failed(record) if record.state == "failed" else transitions.cancelled(record, now)

    count = sum(states[id] == "waiting" for query in queries for id in edit(store, query, change))
    return count, [id for id, state in states.items() if state == "running"]
