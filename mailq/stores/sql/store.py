"""The store's operations, in SQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import astuple

from mailq.jobs.record import SPENT, STATES, Record, State, new_token
from mailq.jobs.store import HIGHEST_PRIORITY, LOWEST_PRIORITY, Head, Query, Swap
from mailq.stores.sql.database import Database, Row, Session

T = TypeVar("T")

BLOB_PART = 4 << 20
_LAST = "\U0010ffff"  # sorts after any text

# In the order of Record's fields.
_FIXED = "id, name, queue, lane, priority, max_attempts, job_key, label, tags, blobs, created_at, expires_at"
_CHANGING = "state, due_at, lease_until, attempts, lost_leases, revived, ended_at, error, result, history"
_COLUMNS = f"{_FIXED}, {_CHANGING}, token"
_PAYLOAD = "(SELECT CAST(payload AS BLOB) FROM mailq_payloads WHERE job_id = id)"
_INSERT = f"INSERT INTO mailq_jobs ({_COLUMNS}, track) VALUES ({', '.join('?' * 24)}) ON CONFLICT DO NOTHING"
_UPDATE = f"UPDATE mailq_jobs SET {_CHANGING.replace(',', ' = ?,')} = ?, token = ? WHERE id = ? AND token = ?"

# Hops along the index from each track to the next, so it costs the same however many jobs wait.
_HEADS = """
    WITH RECURSIVE tracks (name) AS (
        SELECT MIN(track) FROM mailq_jobs INDEXED BY mailq_jobs_waiting WHERE state = 'waiting' AND track >= ?
        UNION ALL
        SELECT (SELECT MIN(track) FROM mailq_jobs INDEXED BY mailq_jobs_waiting
                WHERE state = 'waiting' AND track > tracks.name)
        FROM tracks WHERE name < ?
    )
    SELECT name, (SELECT MIN(due_at) FROM mailq_jobs INDEXED BY mailq_jobs_waiting
                  WHERE state = 'waiting' AND track = tracks.name)
    FROM tracks WHERE name <= ? ORDER BY name
"""
_DUE = f"""
    SELECT {_COLUMNS}, {_PAYLOAD} FROM mailq_jobs INDEXED BY mailq_jobs_waiting
    WHERE state = 'waiting' AND track = ? AND due_at <= ? ORDER BY due_at, id LIMIT ?
"""
# Stands in for an index on (state, id), which would cost every enqueue another page. SQLite leaves each
# queue's range as soon as it falls behind the limit.
_QUEUES = """
    WITH RECURSIVE queues (name) AS (
        SELECT MIN(queue) FROM mailq_jobs WHERE state = ?
        UNION ALL
        SELECT (SELECT MIN(queue) FROM mailq_jobs WHERE state = ? AND queue > queues.name)
        FROM queues WHERE name IS NOT NULL
    )
    SELECT name FROM queues
"""
_FILTERS = {
    "queue": "queue = ?",
    "name": "name = ?",
    "key": "job_key = ?",
    "after": "{id} > ?",
    "before": "{id} < ?",
    "ended_after": "ended_at >= ?",
    "ended_before": "ended_at < ?",
    "lease_before": "lease_until < ?",
}


class SqlStore:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.now, self.wait, self.wake = database.now, database.wait, database.wake
        self.sync, self.close = database.sync, database.close

    @property
    def where(self) -> str:
        return self._db.where

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        ids = self._db.write(lambda db: _add(db, records, blobs), durable=True)
        self._db.ring()
        return ids

    def claim(self, queue: str, lane: str, limit: int, lease: int, min_priority: int = LOWEST_PRIORITY) -> list[Record]:
        first, last = _track(queue, lane, HIGHEST_PRIORITY), _track(queue, lane, min_priority)

        def work(db: Session) -> list[Record]:
            now, token = self.now(), new_token()
            rows: list[Row] = []
            for track, due in db.rows(_HEADS, (first, last, last)):
                if due <= now and len(rows) < limit:
                    rows += db.rows(_DUE, (track, now, limit - len(rows)))
            for marks, ids in _groups([row[0] for row in rows]):
                sql = f"UPDATE mailq_jobs SET state = 'running', lease_until = ?, token = ? WHERE id IN ({marks})"
                db.rows(sql, (now + lease, token, *ids))
            return [_record((*row[:12], "running", row[13], now + lease, *row[15:22], token, row[23])) for row in rows]

        return self._db.write(work, durable=False)

    def update(self, records: Sequence[Record], token: str, *, durable: bool) -> set[str]:
        def work(db: Session) -> set[str]:
            refused = set()
            if db.many(_UPDATE, [(*astuple(one)[12:22], token, one.id, one.token) for one in records]) < len(records):
                tokens = _tokens(db, records)
                refused = {one.id for one in records if tokens.get(one.id) != token}
            spent = [one for one in records if one.state in SPENT and one.id not in refused]
            _drop_content(db, spent)
            if keyed := [(one.id,) for one in spent if one.key and one.state == "cancelled"]:
                db.many("UPDATE mailq_jobs SET job_key = NULL WHERE id = ?", keyed)
            return refused

        refused = self._db.write(work, durable=durable)
        if any(one.state == "waiting" for one in records):
            self._db.ring()
        return refused

    def delete(self, records: Sequence[Record]) -> int:
        def work(db: Session) -> int:
            count = db.many("DELETE FROM mailq_jobs WHERE id = ? AND token = ?", [(r.id, r.token) for r in records])
            kept = _tokens(db, records) if count < len(records) else {}
            gone = [one for one in records if one.id not in kept]
            db.many("DELETE FROM mailq_tags WHERE tag = ? AND job_id = ?", [(t, r.id) for r in gone for t in r.tags])
            _drop_content(db, gone)
            return count

        return self._db.write(work, durable=True)

    def find(self, query: Query) -> list[Record]:
        def work(db: Session) -> list[Row]:
            return [row for sql, values in _selects(query) for row in db.rows(sql, values)]

        unique = {row[0]: row for row in self._db.read(work)}
        return sorted(map(_record, unique.values()), key=attrgetter("id"), reverse=True)[: query.limit]

    def counts(
        self, states: Sequence[State] = STATES, ended: tuple[int, int] | None = None
    ) -> dict[tuple[str, State], int]:
        source = "INDEXED BY mailq_jobs_ended WHERE ended_at >= ? AND ended_at < ? AND" if ended else "WHERE"
        sql = f"SELECT queue, state, COUNT(*) FROM mailq_jobs {source} {_in_states(states)} GROUP BY state, queue"
        return {(queue, state): n for queue, state, n in self._db.read(lambda db: db.rows(sql, ended or ()))}

    def lanes(self) -> list[Head]:
        heads = []
        for track, due in self._db.read(lambda db: db.rows(_HEADS, ("", _LAST, _LAST))):
            queue, lane, rank = track.split("\t")
            heads.append(Head(queue, lane, HIGHEST_PRIORITY - int(rank), due))
        return heads

    def blob(self, hash: str) -> bytes | None:
        rows = self._db.read(lambda db: db.rows("SELECT data FROM mailq_blobs WHERE hash = ? ORDER BY part", (hash,)))
        return b"".join(row[0] for row in rows) if rows else None

    def get(self, names: Sequence[str]) -> dict[str, str]:
        sql = "SELECT name, value FROM mailq_values WHERE name IN ({})"
        return self._db.read(lambda db: dict(_select_in(db, sql, names)))

    def scan(self, prefix: str, after: str = "", limit: int = 1000) -> dict[str, str]:
        start = "name > ?" if after >= prefix else "name >= ?"
        sql = f"SELECT name, value FROM mailq_values WHERE {start} AND name < ? ORDER BY name LIMIT ?"
        rows = self._db.read(lambda db: db.rows(sql, (max(after, prefix), prefix + _LAST, limit)))
        return dict(rows)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        return self._db.write(lambda db: [_swap(db, *swap) for swap in swaps], durable=True)


def _track(queue: str, lane: str, priority: int) -> str:
    """One indexed string for a queue, lane and priority, which sorts the higher priority first."""
    return f"{queue}\t{lane}\t{HIGHEST_PRIORITY - priority:07}"


def _row(record: Record) -> Row:
    values = astuple(record)
    track = _track(record.queue, record.lane, record.priority)
    return (*values[:8], "\n".join(record.tags), "\n".join(record.blobs), *values[10:23], track)


def _record(row: Row) -> Record:
    tags, blobs = row[8], row[9]
    return Record(*row[:8], tuple(tags.split("\n")) if tags else (), tuple(blobs.split()), *row[10:])  # type: ignore[call-arg]


def _groups(items: Sequence[T]) -> Iterator[tuple[str, Sequence[T]]]:
    """The items in groups small enough for one IN list, each with its question marks."""
    for start in range(0, len(items), 500):
        group = items[start : start + 500]
        yield ",".join("?" * len(group)), group


def _select_in(db: Session, sql: str, items: Sequence[str]) -> list[Row]:
    return [row for marks, group in _groups(items) for row in db.rows(sql.format(marks), group)]


def _tokens(db: Session, records: Sequence[Record]) -> dict[str, str]:
    rows = _select_in(db, "SELECT id, token FROM mailq_jobs WHERE id IN ({})", [one.id for one in records])
    return dict(rows)


def _add(db: Session, records: Sequence[Record], blobs: Mapping[str, bytes]) -> list[str]:
    ids = [one.id for one in records]
    if db.many(_INSERT, list(map(_row, records))) < len(records):
        tokens = _tokens(db, records)
        keys = [one.key for one in records if one.key and one.id not in tokens]
        holders: dict[str | None, str] = dict(
            _select_in(db, "SELECT job_key, id FROM mailq_jobs WHERE job_key IN ({})", keys)
        )
        ids = [one.id if one.id in tokens else holders[one.key] for one in records]
        records = [one for one in records if tokens.get(one.id) == one.token]
    if tags := [(tag, one.id) for one in records for tag in one.tags]:
        db.many("INSERT INTO mailq_tags VALUES (?, ?) ON CONFLICT DO NOTHING", tags)
    records = [one for one in records if one.state not in SPENT]
    payloads = [(one.id, one.payload) for one in records if one.payload is not None]
    db.many("INSERT INTO mailq_payloads VALUES (?, CAST(? AS TEXT)) ON CONFLICT DO NOTHING", payloads)
    if uses := [(hash, one.id) for one in records for hash in one.blobs]:
        db.many("INSERT INTO mailq_blob_uses VALUES (?, ?) ON CONFLICT DO NOTHING", uses)
        hashes = sorted({hash for hash, _ in uses})
        stored = {row[0] for row in _select_in(db, "SELECT hash FROM mailq_blobs WHERE hash IN ({})", hashes)}
        for hash in set(hashes) - stored:
            data = memoryview(blobs[hash])
            parts = [(hash, n, data[at : at + BLOB_PART]) for n, at in enumerate(range(0, len(data) or 1, BLOB_PART))]
            db.many("INSERT INTO mailq_blobs VALUES (?, ?, ?)", parts)
    return ids


def _drop_content(db: Session, records: Sequence[Record]) -> None:
    _select_in(db, "DELETE FROM mailq_payloads WHERE job_id IN ({})", [one.id for one in records])
    if uses := [(hash, one.id) for one in records for hash in one.blobs]:
        db.many("DELETE FROM mailq_blob_uses WHERE hash = ? AND job_id = ?", uses)
        sql = "DELETE FROM mailq_blobs WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM mailq_blob_uses WHERE hash = ?)"
        db.many(sql, [(hash, hash) for hash in sorted({hash for hash, _ in uses})])


def _in_states(states: Sequence[State]) -> str:
    return "state IN ({})".format(", ".join(f"'{state}'" for state in STATES if state in states) or "NULL")


def _selects(query: Query) -> Iterator[tuple[str, Row]]:
    """Statements whose rows together hold the answer. Each follows one index, and stops at the limit."""
    given = [(sql, value) for name, sql in _FILTERS.items() if (value := getattr(query, name)) is not None]

    def select(
        source: str, condition: str, values: Sequence[str] = (), id: str = "id", order: str = ""
    ) -> tuple[str, Row]:
        conditions = " AND ".join([condition, *(sql.format(id=id) for sql, _ in given)])
        columns = f"{_COLUMNS}, {_PAYLOAD if query.payloads else 'NULL'}"
        sql = f"SELECT {columns} FROM {source} WHERE {conditions} ORDER BY {order}{id} DESC LIMIT ?"
        return sql, (*values, *(value for _, value in given), query.limit)

    states = _in_states(query.states)
    source, id, values = "mailq_jobs", "id", list[str]()
    if query.tag is not None or query.tag_prefix is not None:
        source, id = "mailq_tags CROSS JOIN mailq_jobs", "job_id"
        states += " AND id = job_id AND " + ("tag = ?" if query.tag is not None else "tag >= ? AND tag < ?")
        values = [query.tag] if query.tag is not None else [f"{query.tag_prefix}", f"{query.tag_prefix}{_LAST}"]
    if query.ids is not None:
        for marks, ids in _groups(query.ids):
            yield select(source, f"{states} AND id IN ({marks})", (*values, *ids))
    elif values:
        yield select(source, states, values, id, "tag DESC, ")
    elif query.key is not None:
        yield select("mailq_jobs INDEXED BY mailq_jobs_key", states)
    else:
        for state in query.states:
            condition = f"state = ? AND queue IN ({_QUEUES})" if query.queue is None else "state = ?"
            yield select("mailq_jobs INDEXED BY mailq_jobs_queue", condition, [state] * condition.count("?"))


def _swap(db: Session, name: str, old: str | None, new: str | None) -> bool:
    if old is None and new is None:
        return not db.rows("SELECT 1 FROM mailq_values WHERE name = ?", (name,))
    if old is None:
        return db.many("INSERT INTO mailq_values VALUES (?, ?) ON CONFLICT DO NOTHING", [(name, new)]) > 0
    if new is None:
        return db.many("DELETE FROM mailq_values WHERE name = ? AND value = ?", [(name, old)]) > 0
    return db.many("UPDATE mailq_values SET value = ? WHERE name = ? AND value = ?", [(new, name, old)]) > 0
