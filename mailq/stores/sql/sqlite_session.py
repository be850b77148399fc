"""Statements on a SQLite connection: one of mailq's own, or the caller's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from mailq.stores.sql import schema
from mailq.stores.sql.database import HAS_TOKEN, Names, Row, Session, equal, groups
from mailq.stores.sql.dialects import SQLITE
from mailq.stores.sql.rows import COLUMNS

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection


@cache
def _insert(table: str) -> str:
    marks = "?, CAST(? AS TEXT)" if table == "mailq_payloads" else ", ".join("?" * len(COLUMNS[table]))
    return f"INSERT INTO {table} ({', '.join(COLUMNS[table])}) VALUES ({marks}) ON CONFLICT DO NOTHING"


@lru_cache(maxsize=500)
def _update(table: str, columns: Names, keys: Names, marks: str) -> str:
    conditions = [f"{keys[0]} IN ({marks})", *[f"{key} = ?" for key in keys[1:]]]
    return f"UPDATE {table} SET {equal(columns, ', ')} WHERE {' AND '.join(conditions)}"


class SqliteSession(Session):
    """Writes many rows by running one prepared statement again and again."""

    dialect = SQLITE

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        raise NotImplementedError

    def write(self, sql: str, values: Sequence[Any], count: bool = False) -> int:
        return self.many(sql, [tuple(values)])

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        return self.many(_insert(table), rows) if rows else 0

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        # Rows that differ only in their primary key share a statement, since each run of one gives up the GIL.
        at, alike = len(columns), defaultdict(list)
        for row in rows:
            alike[row[:at], row[at + 1 :]].append(row[at])
        alone = [(*new, ids[0], *old) for (new, old), ids in alike.items() if len(ids) == 1]
        changed = self.many(_update(table, columns, keys, "?"), alone) if alone else 0
        for (new, old), ids in alike.items():
            for marks, some in groups(ids) if len(ids) > 1 else ():
                changed += self.write(_update(table, columns, keys, marks), (*new, *some, *old))
        return changed

    def delete(
        self, table: str, keys: Names, rows: Sequence[Row], count: bool = False, token: str | None = None
    ) -> int:
        sql = f"DELETE FROM {table} WHERE {equal(keys)}"
        if rows and token is not None:
            return self.many(f"{sql} AND {HAS_TOKEN.format(table=table)}", [(*row, token) for row in rows])
        if rows and len(keys) > 1:
            return self.many(sql, rows)
        lists = groups([value for (value,) in rows])
        return sum(self.many(f"DELETE FROM {table} WHERE {keys[0]} IN ({marks})", [(*some,)]) for marks, some in lists)

    def stored_format(self) -> int | None:
        exists = self.rows("SELECT 1 FROM sqlite_master WHERE name = 'mailq_schema'")
        return self.rows("SELECT version FROM mailq_schema")[0][0] if exists else None

    def migrate(self, where: str) -> None:
        """Call it with the write lock held."""
        schema.check_version((found := self.stored_format()) or 0, where)
        for statement in schema.statements(SQLITE, found):
            self.rows(statement)


class AppSession(SqliteSession):
    def __init__(self, caller: AppConnection) -> None:
        self._caller = caller

    def rows(self, sql: str, values: Sequence[Any] = (), last: bool = False) -> list[Row]:
        return self._caller.execute(sql, values)[0]

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        return self._caller.execute(sql, rows, True)[1]
