"""Reads and replaces the job that holds a key, inside one transaction: the caller's, or one of mailq's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from mailq.jobs.record import Record, new_token
from mailq.jobs.store import Query
from mailq.stores.sql.app_connection import wrap_connection
from mailq.stores.sql.database import Database, Row, Session
from mailq.stores.sql.store import SqlStore

T = TypeVar("T")


def find_holder(store: SqlStore, job_id: str, key: str, connection: object) -> Record | None:
    """The job that `add` named as the key's holder, or the one that has replaced it on this connection."""
    by_id = Query(ids=[job_id])
    if connection is None or not (session := store._db.join(wrap_connection(connection))):
        return next(iter(store.find(by_id)), None)
    inside = _InTransaction(store, session)
    found = inside.find(by_id)
    if found and found[0].state == "cancelled":
        return (inside.find(Query(key=key)) or found)[0]
    if store._dialect.for_update:  # a server may show the transaction an old snapshot
        found = store.find(by_id) or found
    return next(iter(found), None)


def replace_holder(
    store: SqlStore, cancelled: Record, record: Record, blobs: Mapping[str, bytes], connection: object
) -> str | None:
    """Write both or neither. Returns what `add` does, or None if the holder has changed since it was read."""
    token = new_token()

    def work(session: Session) -> str | None:
        inside = _InTransaction(store, session)
        return None if inside.update([cancelled], token, durable=True) else inside.add([record], blobs)[0]

    if connection is not None and (session := store._db.join(caller := wrap_connection(connection))):
        with caller.savepoint():
            return work(session)
    job_id = store._db.write(work, durable=True, notify=True)
    store._free(cancelled.blobs)
    return job_id


class _InTransaction(SqlStore):
    """The store's `find`, `update` and `add`, on a session that is already open."""

    def __init__(self, store: SqlStore, session: Session) -> None:
        self._db, self._dialect = cast(Database, _OpenSession(session)), store._dialect

    def _free(self, hashes: Sequence[str]) -> None:
        """That must wait for the commit. The sweep in `sync` finds what is left."""


class _OpenSession:
    """Both the database and its one session. No statement is the `last`, so none takes the commit with it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def tokens(self, records: Sequence[Record], last: bool = False) -> dict[str, str]:
        return self._session.tokens(records)

    def insert_jobs(self, records: Sequence[Record], parts: Mapping[str, Sequence[Row]], last: bool) -> set[str]:
        return self._session.insert_jobs(records, parts, False)

    def read(self, work: Callable[[Session], T], **_: Any) -> T:
        return work(cast(Session, self))

    write = read
