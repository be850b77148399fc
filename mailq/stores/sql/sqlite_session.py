"""Statements on a SQLite connection: one of mailq's own, or the caller's."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from functools import cache
from math import nan
from typing import TYPE_CHECKING, Any

from mailq.stores.sql import schema
from mailq.stores.sql.database import Names, Row, equal, groups
from mailq.stores.sql.dialects import SQLITE

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

HAS_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'mailq_schema'"


@cache
def _insert(table: str, width: int) -> str:
    marks = "?, CAST(? AS TEXT)" if table == "mailq_payloads" else ", ".join("?" * width)
    return f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING"


@cache
def _update(table: str, columns: Names, keys: Names) -> str:
    return f"UPDATE {table} SET {equal(columns, ', ')} WHERE {equal(keys)}"


class _Session:
    """Writes many rows by running one prepared statement for each."""

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        raise NotImplementedError

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        raise NotImplementedError

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        return self.many(_insert(table, len(rows[0])), rows) if rows else 0

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        return self.many(_update(table, columns, keys), rows) if rows else 0

    def assign(self, columns: Names, values: Row, ids: Sequence[str]) -> None:
        for marks, some in groups(ids):
            self.rows(f"UPDATE mailq_jobs SET {equal(columns, ', ')} WHERE id IN ({marks})", (*values, *some))

    def delete(self, table: str, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        if len(keys) > 1:
            return self.many(f"DELETE FROM {table} WHERE {equal(keys)}", rows)
        lists = groups([value for (value,) in rows])
        return sum(self.many(f"DELETE FROM {table} WHERE {keys[0]} IN ({marks})", [(*some,)]) for marks, some in lists)

    def make_tables(self) -> None:
        """Call it with the write lock held."""
        if not self.rows(HAS_TABLES):
            for statement in schema.statements(SQLITE):
                self.rows(statement)


class AppSession(_Session):
    def __init__(self, caller: AppConnection) -> None:
        self._caller = caller

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._caller.execute(sql, values)[0]

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        return self._caller.execute(sql, rows, True)[1]


class Connection(_Session, sqlite3.Connection):
    file: os.stat_result
    wal = False
    durable = True
    log_pages = 1000

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self.execute(sql, values).fetchall()

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        # SQLite stores NaN as NULL. For each None, sqlite3 first looks for an adapter, which takes five times as long.
        nulls = ([nan if value is None else value for value in row] if None in row else row for row in rows)
        return self.executemany(sql, nulls).rowcount
