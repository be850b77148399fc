"""PostgreSQL's statements. Many rows travel as one JSON parameter, so no value is ever in a statement's text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, starmap
from typing import Any

import msgspec

from mailq.jobs.record import Record
from mailq.stores.sql.database import HAS_TOKEN, Names, Row
from mailq.stores.sql.dialects import HOPS, POSTGRES
from mailq.stores.sql.rows import COLUMNS, group_of, record_of, row_of, selection
from mailq.stores.sql.schema import NUMBER_COLUMNS
from mailq.stores.sql.server import ServerSession, Statement

POSITION_MS = 1000  # for which claims go on from where the last one ended
POSITION_JOBS = 10  # smaller claims always start from the front

_JSON = "convert_from(?, 'UTF8')::json"  # sent as bytes, which no client encoding changes
_WAITING = "mailq_jobs WHERE state = 'waiting'"
# An open transaction keeps dead index entries from being cleared, and a claim would pass them all each time. So in
# the group of the last claim it starts where that one ended. Each range is read only if those before yield too few.
_CLAIM = f"""
    WITH RECURSIVE {HOPS.format(name="earlier", waiting=f"{_WAITING} AND claim_group < ?")},
    {HOPS.format(name="later", waiting=_WAITING)},
    ranges (name, first_due, last_due) AS MATERIALIZED (
        SELECT name, {-(1 << 62)}, CAST(? AS bigint) FROM earlier WHERE name IS NOT NULL
        UNION ALL VALUES (?, CAST(? AS bigint), CAST(? AS bigint)), (?, {-(1 << 62)}, CAST(? AS bigint))
        UNION ALL SELECT name, {-(1 << 62)}, CAST(? AS bigint) FROM later WHERE name <= ?
    ), due AS MATERIALIZED (
        SELECT job.id FROM ranges, LATERAL (
            SELECT id FROM {_WAITING} AND claim_group = ranges.name AND due_at BETWEEN first_due AND last_due
            ORDER BY due_at, id LIMIT ? FOR UPDATE SKIP LOCKED
        ) AS job LIMIT ?
    )
    UPDATE mailq_jobs SET state = 'running', lease_until = ?, token = ? WHERE id = ANY (ARRAY(SELECT id FROM due))
    RETURNING {selection(POSTGRES, payload=True)}
"""


class PostgresSession(ServerSession):
    dialect = POSTGRES

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        return self.write(*_insert(table, rows), count) if rows else 0

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        if not rows:
            return 0
        changes = ", ".join(f"{column} = batch.{column}" for column in columns)
        source, condition, values = _matching(table, columns, keys, rows)
        return self.write(f"UPDATE {table} SET {changes} FROM {source} WHERE {condition}", values, count)

    def delete(
        self, table: str, keys: Names, rows: Sequence[Row], count: bool = False, token: str | None = None
    ) -> int:
        if not rows:
            return 0
        source, condition, values = _matching(table, (), keys, rows)
        if token is not None:
            condition, values = f"{condition} AND {HAS_TOKEN.format(table=table)}", [*values, token]
        return self.write(f"DELETE FROM {table} USING {source} WHERE {condition}", values, count)

    def insert_jobs(self, records: Sequence[Record], parts: Mapping[str, Sequence[Row]], last: bool) -> set[str]:
        # The commit travels with it, so a server that wakes after the caller was given an error must add nothing.
        in_time = "WHERE extract(epoch FROM clock_timestamp()) * 1000 < CAST(? AS bigint)"
        jobs, values = _insert("mailq_jobs", list(map(row_of, records)), in_time)
        steps, values = [f"added AS ({jobs} RETURNING id)"], [*values, self.deadline]
        for table, rows in parts.items():
            # Written so that the ids are hashed once, whatever joins the planner is allowed.
            sql, more = _insert(table, rows, "WHERE (job_id IN (SELECT id FROM added)) IS TRUE")
            steps.append(f"{table}_added AS ({sql})")
            values += more
        return {id for (id,) in self.rows(f"WITH {', '.join(steps)} SELECT id FROM added", values, last)}

    def claim(self, first: str, last: str, limit: int, now: int, lease: int, token: str) -> list[Record]:
        group, due, until = self.positions.get((first, last), (first, 0, 0))
        if not now < until <= now + POSITION_MS:
            group, due, until = first, 0, now + POSITION_MS
        hops = (group, first, group, last), (f"{group} ", last)  # before that group, and after it
        ranges = (now,), (group, due, now), (group, min(due - 1, now)), (now, last)
        rows = self.rows(_CLAIM, (*chain(*hops, *ranges), limit, limit, lease, token), last=True)
        records = sorted(map(record_of, rows), key=lambda record: (-record.priority, record.due, record.id))
        self.positions.pop((first, last), None)
        if len(records) == limit >= POSITION_JOBS and len(self.positions) < 1000:
            end = records[-1]
            self.positions[first, last] = group_of(end), end.due, until
        return records


def _insert(table: str, rows: Sequence[Row], condition: str = "") -> Statement:
    columns = ", ".join(COLUMNS[table])
    if table == "mailq_blobs":
        source, values = "VALUES " + ", ".join(["(?, ?, ?, ?)"] * len(rows)), [value for row in rows for value in row]
    elif table == "mailq_payloads":  # joined as they are, which saves escaping and parsing them
        starts = accumulate((len(payload) for _, payload in rows), initial=1)
        places = [(id, start, len(payload)) for (id, payload), start in zip(rows, starts, strict=False)]
        source = f"""SELECT job_id, convert_from(substring(CAST(? AS bytea) FROM start FOR size), 'UTF8')
            FROM json_to_recordset({_JSON}) AS batch (job_id text, start integer, size integer)"""
        values = [memoryview(b"".join([payload for _, payload in rows])), _json(("job_id", "start", "size"), places)]
    else:
        source = f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, {_JSON})"
        values = [_json(COLUMNS[table], rows)]
    return f"INSERT INTO {table} ({columns}) {source} {condition} ON CONFLICT DO NOTHING", values


def _matching(table: str, columns: Names, keys: Names, rows: Sequence[Row]) -> tuple[str, str, list[Any]]:
    """The rows as `batch`, and the condition that pairs each with the table's row that has its keys."""
    # A key may also be among the columns, with another value.
    names = (*columns, *(f"old_{key}" for key in keys))
    typed = ", ".join(f"{name} {'bigint' if name.removeprefix('old_') in NUMBER_COLUMNS else 'text'}" for name in names)
    # A plain join may be planned as a scan of the table. This one can only look up each row and go to its place.
    # The keys are compared again there, for a row that another transaction has changed meanwhile.
    found = f"SELECT ctid AS place FROM {table} WHERE {' AND '.join(f'{key} = old_{key}' for key in keys)} OFFSET 0"
    again = " AND ".join(f"{table}.{key} IS NOT DISTINCT FROM old_{key}" for key in keys)
    source = f"json_to_recordset({_JSON}) AS batch ({typed}), LATERAL ({found}) AS found"
    return source, f"{table}.ctid = place AND {again}", [_json(names, rows)]


def _json(names: Names, rows: Sequence[Row]) -> memoryview:
    if set(map(len, rows)) - {len(names)}:  # a short row would otherwise be filled with NULLs
        raise ValueError(f"each row needs a value for each of {', '.join(names)}")
    return memoryview(msgspec.json.encode(list(starmap(_row_type(names), rows))))


@cache
def _row_type(names: Names) -> type[msgspec.Struct]:
    """Its JSON leaves out what is None, which PostgreSQL reads as NULL."""
    return msgspec.defstruct("Row", [(name, Any, None) for name in names], omit_defaults=True, gc=False)
