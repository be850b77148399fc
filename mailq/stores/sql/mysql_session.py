"""MySQL's statements.

Its Python drivers bind no values on the server: they write them into the text, as the connection's character set and
SQL mode require. Here that is done by `inline`, in a form that means the same on any connection.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from mailq.stores.sql.database import HAS_TOKEN, Names, Row
from mailq.stores.sql.dialects import MYSQL
from mailq.stores.sql.rows import COLUMNS
from mailq.stores.sql.server import ServerSession

PACKET = 1 << 20  # characters sent at once, unless a single row is larger
MAX_ROWS = 200  # in a statement: a CASE is searched from the start for each row

# Only these ever stand between quotes. Anything else goes as hex digits.
_is_plain = re.compile(r'[A-Za-z0-9 _.,:@/<>=+"(){}\[\]-]*').fullmatch


def inline(sql: str, values: Sequence[Any]) -> str:
    first, *rest = sql.split("?") if values else [sql]
    return first + "".join([_literal(value) + after for value, after in zip(values, rest, strict=True)])


class MysqlSession(ServerSession):
    """Writes follow the primary key even in a tiny table: a scan would wait for rows that an app has not committed."""

    dialect = MYSQL

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        start = f"INSERT IGNORE INTO {table} ({', '.join(COLUMNS[table])}) VALUES "
        return self._write_rows(lambda some: start + ",".join([f"({_literals(row)})" for row in some]), rows, count)

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        def statement(some: Sequence[Row]) -> str:
            values = list(zip(*some, strict=True))
            ids = list(map(_literal, values[len(columns)]))

            def equals(name: str, column: Row) -> str:
                if column.count(column[0]) == len(column):
                    return f"{name} = {_literal(column[0])}"
                cases = [f"WHEN {id} THEN {_literal(value)}" for id, value in zip(ids, column, strict=True)]
                return f"{name} = CASE {keys[0]} {' '.join(cases)} END"

            changes = ", ".join(map(equals, columns, values))
            conditions = [f"{keys[0]} IN ({','.join(ids)})", *map(equals, keys[1:], values[len(columns) + 1 :])]
            return f"UPDATE {table} FORCE INDEX (PRIMARY) SET {changes} WHERE {' AND '.join(conditions)}"

        return self._write_rows(statement, rows, count)

    def delete(
        self, table: str, keys: Names, rows: Sequence[Row], count: bool = False, token: str | None = None
    ) -> int:
        condition = " AND ".join([f"{table}.{key} = batch.{key}" for key in keys])
        condition += "" if token is None else inline(f" WHERE {HAS_TOKEN.format(table=table)}", [token])

        def statement(some: Sequence[Row]) -> str:
            # Given a list of keys instead, the server scans a small table whatever the hint.
            named = ", ".join([f"{_literal(value)} AS {key}" for key, value in zip(keys, some[0], strict=True)])
            batch = " UNION ALL SELECT ".join([named, *map(_literals, some[1:])])
            source = f"(SELECT {batch}) AS batch STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY)"
            return f"DELETE {table} FROM {source} ON {condition}"

        return self._write_rows(statement, rows, count)

    def _write_rows(self, statement: Callable[[Sequence[Row]], str], rows: Sequence[Row], count: bool) -> int:
        """In statements and round trips that fit the server's packets."""
        changed, start, step = 0, 0, MAX_ROWS
        while some := rows[start : start + step]:
            if len(sql := statement(some)) > PACKET and len(some) > 1:
                step = max(len(some) * PACKET // len(sql) * 3 // 4, 1)
                continue
            if self.held and sum(len(held) for held, _ in self.held) + len(sql) > PACKET:
                self.flush()
            changed += self.write(sql, (), count)
            start += len(some)
        return changed


def _literals(row: Row) -> str:
    return ",".join(map(_literal, row))


def _literal(value: Any) -> str:
    if isinstance(value, str):
        if _is_plain(value):
            return f"'{value}'"
        value = value.replace("\0", "\ufffd").encode(errors="replace")
    elif value is None:
        return "NULL"
    elif isinstance(value, (int, float)):
        return str(int(value))
    return f"_utf8mb4 X'{value.hex()}'" if isinstance(value, bytes) else f"X'{value.hex()}'"
