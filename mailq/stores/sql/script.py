"""Statements for a server, with their values written in, so that several can share one round trip.

That also works behind poolers, which break prepared statements, and needs none of the drivers' different placeholders.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from mailq.stores.sql.database import Names, Row

Statement = tuple[str, Sequence[Any]]  # with a `?` for each value

Loader = Callable[[str, Sequence[bytes]], tuple[list[Row], int]]  # runs one statement, with `$1`... for these

LARGE = 64 << 10
PACKET = 1 << 20  # characters sent at once, unless a single row is larger

# Only these ever stand between quotes. Anything else goes as hex digits, whose meaning no character set, SQL mode
# or driver can change.
_is_plain = re.compile(r'[A-Za-z0-9 _.,:@/<>=+"(){}\[\]-]*').fullmatch


def inline(sql: str, literals: Sequence[str]) -> str:
    first, *rest = sql.split("?")
    return first + "".join([literal + after for literal, after in zip(literals, rest, strict=True)])


class Script:
    """A `Session`. A subclass says how its server spells hex and many-row writes."""

    text: str
    binary: str
    inserting: str
    insisting: str  # runs the write `{}`, and fails unless it changed `?` rows
    most_rows = 1000

    def __init__(
        self,
        send: Callable[[str], tuple[list[Row], int]],
        *,
        hold: bool,
        hopeful: bool = False,
        preamble: str = "",
        bind: Callable[[str, Sequence[str]], str] = inline,
        load: Loader | None = None,
    ) -> None:
        """Only with `hold` do statements wait for the next. `preamble` leads each round trip.

        If `hopeful`, an update or a delete is taken to change all its rows, and a later `send` fails if it did not.
        With `load`, an insert sends large values as they are, which costs a round trip and saves their hex.
        """
        self._send, self._hold, self._hopeful, self._preamble, self._bind = send, hold, hopeful, preamble, bind
        self._load = load
        self._held: list[str] = []
        self._size = 0

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        self.later(self._bound(sql, values))
        return self.flush()[0]

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        if self._load and len(rows) <= self.most_rows and _bulk(rows) > LARGE:
            if self._held:
                self.flush()
            values = [f"({','.join(map(self.literal, row[:-1]))},${n})" for n, row in enumerate(rows, 1)]
            return self._load(self.inserting.format(table, ",".join(values)), [row[-1] for row in rows])[1]
        return self._write(lambda some: (self.inserting.format(table, self.tuples(some)), ()), rows, count, False)

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        return self._write(lambda some: self.updating(table, columns, keys, some), rows, count, self._hopeful)

    def assign(self, columns: Names, values: Row, ids: Sequence[str]) -> None:
        self.update("mailq_jobs", columns, ("id",), [(*values, id) for id in ids])

    def delete(self, table: str, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        return self._write(lambda some: self.deleting(table, keys, some), rows, count, self._hopeful)

    def updating(self, table: str, columns: Names, keys: Names, rows: Sequence[Row]) -> Statement:
        raise NotImplementedError

    def deleting(self, table: str, keys: Names, rows: Sequence[Row]) -> Statement:
        raise NotImplementedError

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            if _is_plain(value):
                return f"'{value}'"
            value = value.replace("\0", "\ufffd").encode(errors="replace")
        elif value is None:
            return "NULL"
        elif isinstance(value, (int, float)):
            return str(int(value))
        return (self.text if isinstance(value, bytes) else self.binary).format(value.hex())

    def tuples(self, rows: Sequence[Row]) -> str:
        return ",".join([f"({','.join(map(self.literal, row))})" for row in rows])

    def later(self, sql: str) -> None:
        if self._held and self._size + len(sql) > PACKET:
            self.flush()
        self._held.append(sql)
        self._size += len(sql)

    def flush(self) -> tuple[list[Row], int]:
        """The rows of the last statement, and how many it changed."""
        held, self._held, self._size = self._held, [], 0
        return self._send(self._preamble + ";\n".join(held))

    def _bound(self, sql: str, values: Sequence[Any]) -> str:
        return self._bind(sql, list(map(self.literal, values))) if values else sql

    def _write(
        self, statement: Callable[[Sequence[Row]], Statement], rows: Sequence[Row], count: bool, hopeful: bool
    ) -> int:
        changed, start, step = 0, 0, self.most_rows
        trusting = count and hopeful
        while some := rows[start : start + step]:
            sql, values = statement(some)
            if trusting:
                sql, values = self.insisting.format(sql), (*values, len(some))
            sql = self._bound(sql, values)
            if len(sql) > PACKET and len(some) > 1:
                step = max(len(some) * PACKET // len(sql) * 3 // 4, 1)
                continue
            self.later(sql)
            if trusting:
                changed += len(some)
            elif count or not self._hold:
                changed += self.flush()[1]
            start += len(some)
        return changed


def _bulk(rows: Sequence[Row]) -> int:
    """The bytes in the last column, which is where the tables have their payloads and blobs."""
    return sum([len(row[-1]) for row in rows]) if rows and isinstance(rows[0][-1], (bytes, memoryview)) else 0


def is_constant(values: Sequence[Any]) -> bool:
    return values.count(values[0]) == len(values)
