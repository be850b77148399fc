"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from mailq.errors import StoreError
from mailq.stores.sql import schema
from mailq.stores.sql.address import DatabaseUrl, parse_url
from mailq.stores.sql.database import Session
from mailq.stores.sql.dialects import MYSQL
from mailq.stores.sql.mysql_connection import MysqlConnection, arguments
from mailq.stores.sql.mysql_session import CLOCK, MysqlSession, inline
from mailq.stores.sql.server import MIGRATION_TRIES, Answer, ServerConnection, ServerError, SqlServer, Statement, run
from mailq.stores.sql.store import SqlStore

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

T = TypeVar("T")

_TABLE_IS_NEWER = 1412
# Otherwise newer MariaDBs fail a transaction that tries to lock a row which has changed since its snapshot.
_LENIENT = "SET STATEMENT innodb_snapshot_isolation = OFF"


def open_mysql(url: str) -> SqlStore:
    return SqlStore(Mysql(parse_url(url)), MYSQL)


class Mysql(SqlServer):
    vendor = "mysql"
    session = MysqlSession
    clock = f"SELECT {CLOCK}"
    identity = "SELECT DATABASE(), @@hostname, @@port, @@server_id, @@datadir"

    def __init__(self, address: DatabaseUrl) -> None:
        super().__init__(address)
        self._arguments = arguments(address)
        self._before_locking = ""
        self._notifier = threading.Event()  # the server has no notifications, so workers elsewhere poll
        self.wake = self._notifier.set

    def connect(self) -> ServerConnection:
        connection = MysqlConnection(self._arguments, self.address.read_timeout)
        if run(connection, "SHOW VARIABLES LIKE 'innodb_snapshot_isolation'"):
            run(connection, _LENIENT.replace("STATEMENT", "SESSION"))
            self._before_locking = f"{_LENIENT} FOR "
        return connection

    def version(self, connection: ServerConnection) -> int | None:
        try:
            version: int | None = run(connection, "SELECT MAX(version) FROM mailq_schema")[0][0]
        except ServerError as failure:
            if failure.kind != "no table":
                raise
            return None
        return version

    def migrate(self, connection: ServerConnection) -> None:
        lock = "CONCAT('mailq:', CRC32(DATABASE()))"
        for _ in range(60):  # briefly each time, to stay within the time that an answer may take
            if run(connection, f"SELECT GET_LOCK({lock}, 0.5)")[0][0]:
                break
        else:
            raise ServerError("another process has been at it for too long")
        # Whoever uses a table waits behind an ALTER that is itself waiting, so that wait is kept short.
        run(connection, "SET lock_wait_timeout = 1")
        for statement in schema.statements(MYSQL, self.version(connection)):
            for tries_left in reversed(range(MIGRATION_TRIES)):
                try:
                    run(connection, statement)
                    break
                except ServerError as failure:
                    if failure.kind == "exists":  # each statement commits, so an earlier try may have got this far
                        break
                    if failure.kind != "locked" or not tries_left:
                        raise
        run(connection, "SET lock_wait_timeout = DEFAULT")
        run(connection, f"DO RELEASE_LOCK({lock})")

    def enter(self, caller: AppConnection) -> Session | None:
        def send(statements: Sequence[Statement]) -> list[Answer]:
            return [execute(inline(*statement)) for statement in statements]

        def execute(sql: str) -> Answer:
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
        return self.session(send)

    def write(self, work: Callable[[Session], T], *, durable: bool, repeatable: bool = True, notify: bool = False) -> T:
        result = super().write(work, durable=durable, repeatable=repeatable)
        if notify:
            self.wake()
        return result

    def wait(self, seconds: float) -> None:
        self._notifier.wait(seconds)
        self._notifier.clear()
