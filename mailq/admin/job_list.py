"""Lists of jobs, newest first, and a few words for each."""

from __future__ import annotations

from typing import NamedTuple

from mailq.admin.counts import Counts, total
from mailq.admin.job_details import progress_of
from mailq.admin.search import Found, browse, newest
from mailq.delivery.new_job import is_mail, tagged_recipients
from mailq.jobs.record import STATES, Record, State
from mailq.jobs.store import Query, Store


class Summary(NamedTuple):
    title: str
    recipients: list[str]
    remark: str


def latest_jobs(store: Store, count: int) -> list[Record]:
    return newest(store, Query(limit=count))


def list_jobs(store: Store, state: str | None, queue: str | None, before: str | None) -> Found:
    """A page of the jobs in that state, or in any."""
    states = [one for one in STATES if one == state] or STATES
    return browse(store, Query(states=states, queue=queue, before=before))


def counts_by_state(counts: Counts, queue: str | None) -> dict[State, int]:
    return {state: total(counts, [state], queue) for state in STATES}


def summarize(record: Record) -> Summary:
    remark = "" if record.state == "cancelled" else record.error or ""
    if not is_mail(record.lane):
        return Summary(record.label or record.name, [], remark[:200])
    if record.state == "done" and record.result and not remark:
        remark = _not_accepted(record)
    return Summary(record.label or "(no subject)", tagged_recipients(record), remark[:200])


def _not_accepted(mail: Record) -> str:
    """That a mail is done does not say that everyone has it."""
    if not (progress := progress_of(mail)):
        return "its record is damaged"
    return "; ".join([f"{to}: {one.status}" for to, one in progress.recipients.items() if one.status != "accepted"][:5])
