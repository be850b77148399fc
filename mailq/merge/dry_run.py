"""A dry run takes the real run's path, as far as the store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from mailq.api.finalize import Sealed
from mailq.delivery.new_job import draft
from mailq.jobs.enqueue import enqueue
from mailq.jobs.options import Options, place
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.runtime.app import current


def rehearse(mails: Iterable[Sealed], options: Options) -> list[str]:
    """The ids that queueing would return. Nothing is written."""
    placement = place(options, 0)
    drafts = ((draft(*mail), placement) for mail in mails)
    return enqueue(cast(Store, _Unwritten(current().store_if_any())), drafts, bulk=True)


class _Unwritten:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._holders: dict[str | None, str] = {}

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        return [self._holders.setdefault(record.key, self._stored(record) or record.id) for record in records]

    def _stored(self, record: Record) -> str | None:
        found = self._store.find(Query(key=record.key, limit=1)) if self._store else []
        return found[0].id if found else None
