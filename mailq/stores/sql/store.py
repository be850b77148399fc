"""The store's operations, in SQL."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from operator import attrgetter

from msgspec.structs import astuple

from mailq.errors import StoreError
from mailq.jobs.record import FINISHED, STATES, Record, State, new_token
from mailq.jobs.store import HIGHEST_PRIORITY, LAST, LOWEST_PRIORITY, Head, Query, Swap
from mailq.stores.sql import blobs as blob_table
from mailq.stores.sql.database import Database, Row, Session, select_in
from mailq.stores.sql.dialects import Dialect
from mailq.stores.sql.rows import CHANGING, columns, head_of, record_of, row_of, track_of
from mailq.stores.sql.search import in_states, selects

SWEEP_INTERVAL_S = 60  # seconds


class SqlStore:
    def __init__(self, database: Database, dialect: Dialect) -> None:
        self._db, self._dialect = database, dialect
        self.now, self.wait, self.wake, self.close = database.now, database.wait, database.wake, database.close
        self._due = f"""
            SELECT {columns(dialect, payload=True, locking=True)}
            FROM mailq_jobs {dialect.using.format("mailq_jobs_waiting")}
            WHERE state = 'waiting' AND track = ? AND due_at <= ? ORDER BY due_at, id LIMIT ? {dialect.for_update}
        """
        self._sweep_at, self._swept_to = 0.0, ""

    @property
    def where(self) -> str:
        return self._db.where

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        if connection is not None and (ids := self._add_for_caller(records, blobs, connection)) is not None:
            return ids
        ids = self._db.write(lambda db: self._add(db, records, blobs), durable=True)
        self._db.notify()
        return ids

    def claim(self, queue: str, lane: str, limit: int, lease: int, min_priority: int = LOWEST_PRIORITY) -> list[Record]:
        first, last = track_of(queue, lane, HIGHEST_PRIORITY), track_of(queue, lane, min_priority)

        def work(db: Session) -> list[Record]:
            now, token = self.now(), new_token()
            rows: list[Row] = []
            for track, due in self._dialect.heads(db, first, last):
                if due <= now:
                    rows += db.rows(self._due, (track, now, limit - len(rows)))
                    if len(rows) == limit:
                        break
            end = now + lease
            db.assign(("state", "lease_until", "token"), ("running", end, token), [row[0] for row in rows])
            return [record_of((*row[:12], "running", row[13], end, *row[15:22], token, row[23])) for row in rows]

        return self._db.write(work, durable=False)

    def update(self, records: Sequence[Record], token: str, *, durable: bool) -> set[str]:
        def work(db: Session) -> set[str]:
            refused = set()
            rows = [(*astuple(one)[12:22], token, one.id, one.token) for one in records]
            if db.update("mailq_jobs", CHANGING, ("id", "token"), rows, count=True) < len(records):
                tokens = _tokens(db, records)
                refused = {one.id for one in records if tokens.get(one.id) != token}
            spent = [one for one in records if one.state in FINISHED and one.id not in refused]
            _drop_content(db, spent)
            db.assign(("job_key",), (None,), [one.id for one in spent if one.key and one.state == "cancelled"])
            return refused

        refused = self._db.write(work, durable=durable)
        self._free([hash for one in records if one.blobs and one.state in FINISHED for hash in one.blobs])
        if any(one.state == "waiting" for one in records):
            self._db.notify()
        return refused

    def delete(self, records: Sequence[Record]) -> int:
        def work(db: Session) -> int:
            count = db.delete("mailq_jobs", ("id", "token"), [(one.id, one.token) for one in records], count=True)
            kept = _tokens(db, records) if count < len(records) else {}
            gone = [one for one in records if one.id not in kept]
            db.delete("mailq_tags", ("tag", "job_id"), [(tag, one.id) for one in gone for tag in one.tags])
            _drop_content(db, gone)
            return count

        count = self._db.write(work, durable=True)
        self._free([hash for one in records for hash in one.blobs])
        return count

    def find(self, query: Query) -> list[Record]:
        def work(db: Session) -> list[Row]:
            return [row for sql, values in selects(query, self._dialect) for row in db.rows(sql, values)]

        unique = {row[0]: row for row in self._db.read(work)}
        return sorted(map(record_of, unique.values()), key=attrgetter("id"), reverse=True)[: query.limit]

    def counts(
        self, states: Sequence[State] = STATES, ended: tuple[int, int] | None = None
    ) -> dict[tuple[str, State], int]:
        using = self._dialect.using.format("mailq_jobs_ended" if ended else "mailq_jobs_queue")
        condition = in_states(states) + (" AND ended_at >= ? AND ended_at < ?" if ended else "")
        sql = f"SELECT queue, state, COUNT(*) FROM mailq_jobs {using} WHERE {condition} GROUP BY state, queue"
        return {(queue, state): n for queue, state, n in self._db.read(lambda db: db.rows(sql, ended or ()))}

    def lanes(self) -> list[Head]:
        return self._db.read(lambda db: [head_of(*row) for row in self._dialect.heads(db, "", LAST)])

    def blob(self, hash: str) -> bytes | None:
        return self._db.read(lambda db: blob_table.read(db, hash))

    def get(self, names: Sequence[str]) -> dict[str, str]:
        sql = "SELECT name, value FROM mailq_values WHERE name IN ({})"
        return self._db.read(lambda db: dict(select_in(db, sql, names)))

    def scan(self, prefix: str, after: str = "", limit: int = 1000) -> dict[str, str]:
        start = "name > ?" if after >= prefix else "name >= ?"
        sql = f"SELECT name, value FROM mailq_values WHERE {start} AND name < ? ORDER BY name LIMIT ?"
        rows = self._db.read(lambda db: db.rows(sql, (max(after, prefix), prefix + LAST, limit)))
        return dict(rows)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        # Repeated after its commit, a swap would be reported as refused, and the caller would make its change twice.
        return self._db.write(lambda db: [_swap(db, *swap) for swap in swaps], durable=True, repeatable=False)

    def sync(self) -> None:
        self._db.sync()
        if time.monotonic() >= self._sweep_at:
            # For the blobs that `_free` missed: the process died first, or a transaction held them and rolled back.
            hashes = self._db.read(lambda db: blob_table.page(db, self._swept_to))
            self._free(hashes)
            self._sweep_at = time.monotonic() + SWEEP_INTERVAL_S
            self._swept_to = hashes[-1] if len(hashes) == blob_table.PAGE else ""

    def _free(self, hashes: Sequence[str]) -> None:
        # After the commit: of two workers that end a blob's last jobs at once, each would see the other's use.
        if hashes and (unused := self._db.read(lambda db: blob_table.unused(db, sorted(set(hashes))))):
            self._db.write(lambda db: blob_table.free(db, self._dialect, unused), durable=False)

    def _add(
        self, db: Session, records: Sequence[Record], blobs: Mapping[str, bytes], in_app: bool = False
    ) -> list[str]:
        ids = [one.id for one in records]
        if db.insert("mailq_jobs", list(map(row_of, records)), True) < len(records):
            ids, records = self._settle(db, records, in_app)
        db.insert("mailq_tags", [(tag, one.id) for one in records for tag in one.tags])
        records = [one for one in records if one.state not in FINISHED]
        db.insert("mailq_payloads", [(one.id, one.payload) for one in records if one.payload is not None])
        if uses := [(hash, one.id) for one in records for hash in one.blobs]:
            blob_table.keep(db, self._dialect, uses, blobs)
        return ids

    def _settle(self, db: Session, records: Sequence[Record], in_app: bool) -> tuple[list[str], list[Record]]:
        """After some rows were refused: the id to return for each record, and the records that are in."""
        for _ in range(5):
            tokens = _tokens(db, records)
            left = [one for one in records if one.id not in tokens]
            holders = _holders(db, left)
            if in_app:
                holders |= self._committed_holders(left)
            if not (again := [one for one in left if one.key not in holders]):
                ids = [one.id if one.id in tokens else holders[one.key] for one in records]
                return ids, [one for one in records if tokens.get(one.id) == one.token]
            db.insert("mailq_jobs", list(map(row_of, again)))  # their holders have been cancelled meanwhile
        raise StoreError(f"{self.where} refuses the job's row. Has the table mailq_jobs been altered?")

    def _add_for_caller(
        self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object
    ) -> list[str] | None:
        """None if the connection is in no transaction."""
        from mailq.stores.sql.app_connection import wrap_connection

        caller = wrap_connection(connection)
        if not (db := self._db.join(caller)):
            return None
        # Running into a key would lock index gaps on MySQL, and can fail a REPEATABLE READ transaction on PostgreSQL.
        holders = self._committed_holders(records)
        with caller.savepoint():
            added = iter(self._add(db, [one for one in records if one.key not in holders], blobs, in_app=True))
        return [holders.get(one.key) or next(added) for one in records]

    def _committed_holders(self, records: Sequence[Record]) -> dict[str | None, str]:
        """As of now, which may be later than the snapshot of a caller's transaction."""
        if not self._dialect.for_update or not any(one.key for one in records):
            return {}  # on SQLite, one who writes sees every commit
        return self._db.read(lambda db: _holders(db, records))


def _tokens(db: Session, records: Sequence[Record]) -> dict[str, str]:
    return dict(select_in(db, "SELECT id, token FROM mailq_jobs WHERE id IN ({})", [one.id for one in records]))


def _holders(db: Session, records: Sequence[Record]) -> dict[str | None, str]:
    keys = [one.key for one in records if one.key]
    return dict(select_in(db, "SELECT job_key, id FROM mailq_jobs WHERE job_key IN ({})", keys))


def _drop_content(db: Session, records: Sequence[Record]) -> None:
    db.delete("mailq_payloads", ("job_id",), [(one.id,) for one in records])
    if uses := [(hash, one.id) for one in records for hash in one.blobs]:
        db.delete("mailq_blob_uses", ("hash", "job_id"), uses)


def _swap(db: Session, name: str, old: str | None, new: str | None) -> bool:
    if old is None and new is None:
        return not db.rows("SELECT 1 FROM mailq_values WHERE name = ?", (name,))
    if old is None:
        return db.insert("mailq_values", [(name, new)], count=True) > 0
    if new is None:
        return db.delete("mailq_values", ("name", "value"), [(name, old)], count=True) > 0
    return db.update("mailq_values", ("value",), ("name", "value"), [(new, name, old)], count=True) > 0
