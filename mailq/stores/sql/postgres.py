"""PostgreSQL, through psycopg."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from mailq.errors import StoreError
from mailq.stores.sql import schema
from mailq.stores.sql.address import DatabaseUrl, parse_url
from mailq.stores.sql.database import Names, Row
from mailq.stores.sql.dialects import POSTGRES
from mailq.stores.sql.postgres_connection import PostgresConnection, PostgresListener, conninfo
from mailq.stores.sql.script import Script, Statement, is_constant
from mailq.stores.sql.server import ServerConnection, SqlServer, log
from mailq.stores.sql.store import SqlStore

_ELEMENTS = "json_array_elements_text(?::text::json)"
_SCHEMA_LOCK = int.from_bytes(b"mailq")


def open_postgres(url: str) -> SqlStore:
    return SqlStore(Postgres(parse_url(url)), POSTGRES)


class PostgresScript(Script):
    text = "convert_from(decode('{}', 'hex'), 'UTF8')"
    binary = "decode('{}', 'hex')"
    inserting = "INSERT INTO {} VALUES {} ON CONFLICT DO NOTHING"
    insisting = """WITH changed AS ({} RETURNING 1)
        SELECT CAST(CASE count(*) WHEN ? THEN '0' ELSE 'mailq will try again' END AS integer) FROM changed"""

    def updating(self, table: str, columns: Names, keys: Names, rows: Sequence[Row]) -> Statement:
        terms, selection, values = _batch(table, "FROM", keys, rows)
        return f"UPDATE {table} SET {', '.join(map('{} = {}'.format, columns, terms))} {selection}", values

    def deleting(self, table: str, keys: Names, rows: Sequence[Row]) -> Statement:
        _, selection, values = _batch(table, "USING", keys, rows)
        return f"DELETE FROM {table} {selection}", values


def _batch(table: str, joiner: str, keys: Names, rows: Sequence[Row]) -> tuple[list[str], str, list[Any]]:
    """A term for each column of the rows, the clauses that pair them with the table's, and the values of both."""
    terms: list[str] = []
    constants: list[Any] = []
    arrays: list[str] = []  # only the columns that vary are sent for each row
    for column in zip(*rows, strict=True):
        if is_constant(column):
            terms.append("?")
            constants.append(column[0])
        else:
            number = isinstance(next(value for value in column if value is not None), int)
            terms.append(f"v{len(arrays)}::bigint" if number else f"v{len(arrays)}")
            arrays.append(msgspec.json.encode(column).decode())
    wanted = terms[-len(keys) :]
    split = len(constants) - wanted.count("?")
    changes, fixed = constants[:split], constants[split:]
    if not arrays or (len(arrays) == 1 and "v0" in wanted):
        fixed = [
            arrays[0] if term == "v0" else value for term, value in zip(wanted, rows[0][-len(keys) :], strict=True)
        ]
        wanted = [f"ANY (ARRAY(SELECT {_ELEMENTS}))" if term == "v0" else term for term in wanted]
        return terms, f"WHERE {_compare(keys, '=', wanted)}", [*changes, *fixed]
    # A plain join may be planned as a scan of the table. This one can only look up each row and go to its place.
    # The keys are compared again there, for a row that another transaction has changed meanwhile.
    names = ", ".join([f"v{n}" for n in range(len(arrays))])
    batch = f"ROWS FROM ({', '.join([_ELEMENTS] * len(arrays))}) AS batch ({names})"
    found = f"LATERAL (SELECT ctid AS place FROM {table} WHERE {_compare(keys, '=', wanted)} OFFSET 0) AS found"
    again = _compare(keys, "IS NOT DISTINCT FROM", wanted)
    selection = f"{joiner} {batch}, {found} WHERE {table}.ctid = place AND {again}"
    return terms, selection, [*changes, *arrays, *fixed, *fixed]


def _compare(keys: Names, operator: str, values: Sequence[str]) -> str:
    return " AND ".join([f"{key} {operator} {value}" for key, value in zip(keys, values, strict=True)])


class Postgres(SqlServer):
    vendor = "postgresql"
    script = PostgresScript
    clock = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint"
    identity = """SELECT current_database()::text, to_regclass('mailq_jobs')::oid::text AS jobs,
        extract(epoch FROM pg_postmaster_start_time())::text AS started"""

    def __init__(self, address: DatabaseUrl) -> None:
        super().__init__(address)
        options = dict(address.options)
        path = options.pop("schema", None) or options.pop("currentschema", None) or options.pop("search_path", None)
        self._conninfo = conninfo(address, options)
        self._path = path
        self._listener = PostgresListener(self.connect)

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self._conninfo, self.address.read_timeout, self._path)

    def version(self, link: ServerConnection) -> int | None:
        # Unlike to_regclass, this sees what was committed while the transaction waited for the lock.
        exists = (
            "SELECT 1 FROM pg_tables WHERE tablename = 'mailq_schema' AND schemaname = ANY (current_schemas(false))"
        )
        if link.send(link.settings + exists)[0]:
            return int(link.send(f"{link.settings}SELECT version FROM mailq_schema")[0][0][0])
        return None

    def make_tables(self, link: ServerConnection) -> None:
        link.send(f"{link.begin(True)}; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        missing = self.version(link) is None
        link.send(";\n".join([*(schema.statements(POSTGRES) if missing else []), "COMMIT"]))
        if missing:
            log.info("created the store %s", self.where)

    def notify(self) -> None:
        # Apart from the job's transaction: a NOTIFY holds a server-wide lock while its commit waits for the disk.
        with suppress(StoreError):
            self._run(lambda link: link.send("SET LOCAL synchronous_commit = off; NOTIFY mailq"))

    def wait(self, seconds: float) -> None:
        self._own_listener().wait(seconds)

    def wake(self) -> None:
        self._own_listener().wake()

    def close(self) -> None:
        super().close()
        self._own_listener().close()

    def _own_listener(self) -> PostgresListener:
        if self._listener.pid != os.getpid():
            self._listener = PostgresListener(self.connect)
        return self._listener
