"""A dry run takes the real run's path, as far as the store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from mailq.api.finalize import FinalMail
from mailq.delivery.new_job import new_mail_job
from mailq.jobs.enqueue import enqueue
from mailq.jobs.options import Options, check_options
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.runtime.app import current


def check_only(mails: Iterable[FinalMail], options: Options) -> list[str]:
    """The ids that queueing would return. Nothing is written."""
    where = check_options(options, 0)
    drafts = ((new_mail_job(*mail), where) for mail in mails)
    return enqueue(cast(Store, _ReadOnlyStore(current().store_if_any())), drafts, bulk=True)


class _ReadOnlyStore:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._holders: dict[str | None, str] = {}

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        return [self._holders.setdefault(record.key, self._stored(record) or record.id) for record in records]

    def _stored(self, record: Record) -> str | None:
        found = self._store.find(Query(key=record.key, limit=1)) if self._store else []
        return found[0].id if found else None
