"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mailq.errors import StoreError
from mailq.stores.sql import schema
from mailq.stores.sql.address import DatabaseUrl, parse_url
from mailq.stores.sql.database import Names, Row, Session
from mailq.stores.sql.dialects import MYSQL
from mailq.stores.sql.mysql_connection import MysqlConnection, arguments
from mailq.stores.sql.script import Script, Statement, is_constant
from mailq.stores.sql.server import ServerConnection, ServerError, SqlServer, log
from mailq.stores.sql.store import SqlStore

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

_TABLE_IS_NEWER = 1412
# Otherwise newer MariaDBs fail a transaction that tries to lock a row which has changed since its snapshot.
_LENIENT = "SET STATEMENT innodb_snapshot_isolation = OFF"


def open_mysql(url: str) -> SqlStore:
    return SqlStore(Mysql(parse_url(url)), MYSQL)


class MysqlScript(Script):
    """Writes follow the primary key even in a tiny table: a scan would wait for rows that an app has not committed."""

    text = "_utf8mb4 X'{}'"
    binary = "X'{}'"
    inserting = "INSERT IGNORE INTO {} VALUES {}"
    insisting = "{}; SET @mailq = ~0 + (ROW_COUNT() <> ?)"  # which overflows
    most_rows = 200  # a CASE is searched from the start for each row

    def updating(self, table: str, columns: Names, keys: Names, rows: Sequence[Row]) -> Statement:
        values = list(zip(*rows, strict=True))
        ids = list(map(self.literal, values[len(columns)]))

        def equals(name: str, column: Row) -> str:
            if is_constant(column):
                return f"{name} = {self.literal(column[0])}"
            cases = [f"WHEN {id} THEN {self.literal(value)}" for id, value in zip(ids, column, strict=True)]
            return f"{name} = CASE {keys[0]} {' '.join(cases)} END"

        changes = ", ".join(map(equals, columns, values))
        conditions = [f"{keys[0]} IN ({','.join(ids)})", *map(equals, keys[1:], values[len(columns) + 1 :])]
        return f"UPDATE {table} FORCE INDEX (PRIMARY) SET {changes} WHERE {' AND '.join(conditions)}", ()

    def deleting(self, table: str, keys: Names, rows: Sequence[Row]) -> Statement:
        # Given a list of keys instead, the server scans a small table whatever the hint.
        named = ", ".join([f"{self.literal(value)} AS {key}" for key, value in zip(keys, rows[0], strict=True)])
        batch = " UNION ALL SELECT ".join([named, *(",".join(map(self.literal, row)) for row in rows[1:])])
        condition = " AND ".join([f"{table}.{key} = batch.{key}" for key in keys])
        source = f"(SELECT {batch}) AS batch STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {condition}"
        return f"DELETE {table} FROM {source}", ()


class Mysql(SqlServer):
    vendor = "mysql"
    script = MysqlScript
    clock = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000"
    identity = "SELECT DATABASE(), @@hostname, @@port, @@server_id, @@datadir"

    def __init__(self, address: DatabaseUrl) -> None:
        super().__init__(address)
        self._arguments = arguments(address)
        self._before_locking = ""
        self._notifier = threading.Event()  # the server has no notifications, so workers elsewhere poll
        self.notify = self.wake = self._notifier.set

    def connect(self) -> ServerConnection:
        link = MysqlConnection(self._arguments, self.address.read_timeout)
        if link.send("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'")[0]:
            link.send(_LENIENT.replace("STATEMENT", "SESSION"))
            self._before_locking = f"{_LENIENT} FOR "
        return link

    def version(self, link: ServerConnection) -> int | None:
        try:
            version: int | None = link.send("SELECT MAX(version) FROM mailq_schema")[0][0][0]
        except ServerError as failure:
            if failure.kind != "no table":
                raise
            return None
        return version

    def make_tables(self, link: ServerConnection) -> None:
        lock = "CONCAT('mailq:', CRC32(DATABASE()))"
        for _ in range(60):  # briefly each time, to stay within the time that an answer may take
            if link.send(f"SELECT GET_LOCK({lock}, 0.5)")[0][0][0]:
                break
        else:
            raise ServerError("another process has been making them for too long")
        if self.version(link) is None:
            for statement in schema.statements(MYSQL):
                try:
                    link.send(statement)
                except ServerError as failure:
                    if failure.kind != "exists":  # each statement commits, so an earlier try may have got this far
                        raise
            log.info("created the store %s", self.where)
        link.send(f"DO RELEASE_LOCK({lock})")

    def enter(self, caller: AppConnection) -> Session | None:
        def send(sql: str) -> tuple[list[Row], int]:
            try:
                return caller.execute(self._before_locking + sql if sql.endswith("SKIP LOCKED") else sql)
            except StoreError as error:
                # On first use the tables are newer than the caller's snapshot, which may write but not read them.
                if "FROM mailq_blobs" in sql and error.__cause__ and _TABLE_IS_NEWER in error.__cause__.args:
                    return [], 0
                raise

        # The one test that every driver and both servers support: outside a transaction, a savepoint is forgotten.
        caller.execute("SAVEPOINT mailq")
        try:
            caller.execute("RELEASE SAVEPOINT mailq")
        except StoreError as error:
            if "mailq" not in str(error):
                raise
            return None
        return self.script(send, hold=False)

    def wait(self, seconds: float) -> None:
        self._notifier.wait(seconds)
        self._notifier.clear()
