"""The suppression list at delivery: who is skipped."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from mailq.delivery.new_job import JOB_NAME, tagged_recipients
from mailq.delivery.suppression import Suppression, look_up
from mailq.errors import StoreError
from mailq.jobs.operations import pages
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.threads import to_thread

FRESH_S = 1.0  # for which what was read at a claim holds


class SuppressionFilter:
    """Reads the list once for all the mail of a claim."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[str, tuple[float, Mapping[str, Suppression]]] = {}  # by job id

    def read_ahead(self, records: Sequence[Record]) -> None:
        """Blocks, so it runs off the loop."""
        with suppress(StoreError):  # each job will then ask for itself
            emails = (email for record in records for email in tagged_recipients(record))
            read = time.monotonic() + FRESH_S, look_up(self._store, emails)
            self._read.update({record.id: read for record in records})

    async def check(self, job_id: str, emails: Sequence[str], unsubscribable: bool) -> dict[str, str]:
        """Those to skip, each with the reason."""
        until, listed = self._read.pop(job_id, (0, {}))
        if until < time.monotonic():
            listed = await to_thread(look_up, self._store, emails)
        return reasons_to_skip(emails, listed, unsubscribable) if listed else {}

    def expire(self) -> None:
        now = time.monotonic()
        for job_id in [job_id for job_id, (until, _) in self._read.copy().items() if until < now]:
            self._read.pop(job_id, None)


def reasons_to_skip(emails: Iterable[str], listed: Mapping[str, Suppression], unsubscribable: bool) -> dict[str, str]:
    entries = ((email, listed.get(email.lower())) for email in emails)
    return {email: one.explain() for email, one in entries if one and (unsubscribable or not one.only_unsubscribable)}


def still_suppressed(store: Store, job_ids: Sequence[str], most: int = 20) -> list[str]:
    """For whoever retries these jobs: a line for each recipient who will be skipped again."""
    listed: dict[str, Suppression] = {}
    for start in range(0, len(job_ids), 500):
        for page in pages(store, Query(ids=job_ids[start : start + 500], name=JOB_NAME)):
            listed |= look_up(store, (email for record in page for email in tagged_recipients(record)))
    lines = [f"{email} will be {one.explain()}" for email, one in sorted(listed.items())[:most]]
    return lines + [f"and so will {len(listed) - most:,} more; see `mailq suppress list`"] * (len(listed) > most)
