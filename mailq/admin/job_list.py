"""Lists of jobs, newest first, and a few words for each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, get_args

from msgspec.structs import replace

from mailq.admin.counts import Counts, total
from mailq.admin.job_details import progress_of
from mailq.admin.search import PAGE, Found, browse, newest
from mailq.delivery.new_job import is_mail, tagged_recipients
from mailq.delivery.progress import Status
from mailq.jobs.record import STATES, Record, State
from mailq.jobs.store import Query, Store

RECIPIENT_STATUSES: tuple[Status, ...] = get_args(Status)
READ_AT_ONCE = 1000
MAX_READS = 20  # for one page of the mail with a recipient's status, which no index finds


class Summary(NamedTuple):
    title: str
    recipients: list[str]
    remark: str


def latest_jobs(store: Store, count: int) -> list[Record]:
    return newest(store, Query(limit=count))


def list_jobs(
    store: Store, state: str | None, queue: str | None, before: str | None, recipient_status: str | None = None
) -> Found:
    """A page of the jobs in that state, or in any. By a recipient's status, even a short page may have more."""
    query = Query(states=[one for one in STATES if one == state] or STATES, queue=queue, before=before)
    if not recipient_status:
        return browse(store, query)
    found: list[Record] = []
    for reads, (matches, older) in enumerate(with_recipient_status(store, query, recipient_status), 1):
        found += matches
        if len(found) > PAGE:
            return Found(found[:PAGE], found[PAGE - 1].id)
        if reads == MAX_READS:
            return Found(found, older)
    return Found(found, None)


def with_recipient_status(store: Store, query: Query, status: str) -> Iterator[tuple[list[Record], str | None]]:
    """Reads the query's records, newest first. Yields the matches of each read, and the id where the next begins."""

    def has(record: Record) -> bool:
        if not is_mail(record.lane) or (record.result and f'"{status}"' not in record.result):  # quicker than decoding
            return False
        progress = progress_of(record)
        return progress is not None and any(one.status == status for one in progress.recipients.values())

    query = replace(query, limit=READ_AT_ONCE)
    while True:
        records = newest(store, query)
        older = records[-1].id if len(records) == READ_AT_ONCE else None
        yield list(filter(has, records)), older
        if not older:
            return
        query = replace(query, before=older)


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
