"""The events that a worker has yet to deal with. They are shared values, named by their mail's id and their own."""

from __future__ import annotations

import msgspec

from mailq.deliverability.events.model import ReportedEvent
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store, Swap
from mailq.rates import DAY_MS

MATCHED_KEEP_MS = 30 * DAY_MS  # for a worker to come
UNMATCHED_KEEP_MS = DAY_MS  # for the mail to be recorded


class Pending(msgspec.Struct, frozen=True):
    event: ReportedEvent
    expires: int


# Workers read the first all the time, and the second seldom, since most of those will never match.
fresh = SharedValue("event:", Pending)
unmatched = SharedValue("event-unmatched:", Pending)


def name_of(place: SharedValue[Pending], event: ReportedEvent) -> str:
    return f"{place.prefix}{event.job_id}:{event.id}"


def addition(place: SharedValue[Pending], pending: Pending) -> Swap:
    return Swap(name_of(place, pending.event), None, msgspec.json.encode(pending).decode(), pending.expires)


def pending_for(store: Store, job_id: str) -> list[ReportedEvent]:
    return [one.event for place in (fresh, unmatched) for _, one in place.items(store, f"{job_id}:")]
