"""The suppression list at delivery: who is skipped, and who enters it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress as ignoring

from mailq.deliverability.bounces.classify import is_hard_bounce
from mailq.delivery.new_job import JOB_NAME, tagged_recipients
from mailq.delivery.suppression import Suppression, look_up, suppress
from mailq.drivers.base import DeliveryStatus, Results
from mailq.errors import MailqError, StoreError
from mailq.jobs.operations import pages
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store

FRESH = 1.0  # seconds for which what was read at a claim holds

log = logging.getLogger("mailq")


class SuppressionFilter:
    """Reads the list once for all the mail of a claim."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[str, tuple[float, Mapping[str, Suppression]]] = {}  # by job id

    def read_ahead(self, records: Sequence[Record]) -> None:
        """Blocks, so it runs off the loop."""
        with ignoring(StoreError):  # each job will then ask for itself
            emails = (email for record in records for email in tagged_recipients(record))
            read = time.monotonic() + FRESH, look_up(self._store, emails)
            self._read.update({record.id: read for record in records})

    async def check(self, job_id: str, emails: Sequence[str]) -> dict[str, str]:
        """Those to skip, each with the reason."""
        until, listed = self._read.pop(job_id, (0, {}))
        if until < time.monotonic():
            listed = await asyncio.to_thread(look_up, self._store, emails)
        return reasons_to_skip(emails, listed) if listed else {}

    def tidy(self) -> None:
        now = time.monotonic()
        for job_id in [job_id for job_id, (until, _) in self._read.copy().items() if until < now]:
            self._read.pop(job_id, None)


def reasons_to_skip(emails: Iterable[str], listed: Mapping[str, Suppression]) -> dict[str, str]:
    return {email: listed[email.lower()].explain() for email in emails if email.lower() in listed}


def dead_mailboxes(results: Results) -> dict[str, str]:
    """Address to reply, for those whom the relay proved not to exist."""
    refused = (
        (address, result)
        for address, result in results.items()
        if result.kind is DeliveryStatus.REFUSED and result.particular
    )
    return {address: result.reply for address, result in refused if is_hard_bounce(result.reply)}


def learn(store: Store, dead: Mapping[str, str]) -> None:
    """A failure here must not undo a delivery; the next mail to that address brings the same proof."""
    try:
        for address, reply in dead.items():
            suppress(store, address, f"no such mailbox: {reply}")
    except MailqError as error:
        log.warning("can't add to the suppression list: %s", error)


def still_suppressed(store: Store, job_ids: Sequence[str], most: int = 20) -> list[str]:
    """For whoever retries these jobs: a line for each recipient who will be skipped again."""
    listed: dict[str, Suppression] = {}
    for start in range(0, len(job_ids), 500):
        for page in pages(store, Query(ids=job_ids[start : start + 500], name=JOB_NAME)):
            listed |= look_up(store, (email for record in page for email in tagged_recipients(record)))
    lines = [f"{email} will be {one.explain()}" for email, one in sorted(listed.items())[:most]]
    return lines + [f"and so will {len(listed) - most:,} more; see `mailq suppress list`"] * (len(listed) > most)
