"""SQLite: a file that is made on first use."""

from __future__ import annotations

import logging
import os
import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from mailq.errors import ConfigError, StoreError
from mailq.jobs.store import FORMAT
from mailq.stores.notifier import Notifier
from mailq.stores.sql.database import Session
from mailq.stores.sql.dialects import SQLITE
from mailq.stores.sql.pool import ConnectionPool
from mailq.stores.sql.sqlite_checkpoint import Checkpointer
from mailq.stores.sql.sqlite_session import AppSession, Connection
from mailq.stores.sql.store import SqlStore

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

T = TypeVar("T")

LOCK_WAIT_S = 30  # to wait for another process's lock
BULK = 200  # rows changed by one transaction

log = logging.getLogger("mailq")


def open_sqlite(url: str, home: Path, file_mode: int) -> SqlStore:
    rest = url.partition("://")[2].partition("?")[0]
    if not rest.startswith("/") or rest in ("/", "/:memory:"):
        raise ConfigError("QUEUE_URL must name a file: sqlite:///relative.sqlite3 or sqlite:////absolute.sqlite3")
    return SqlStore(Sqlite(home / Path(unquote(rest[1:])).expanduser(), file_mode), SQLITE)


def _same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


class Sqlite:
    def __init__(self, path: Path, file_mode: int) -> None:
        self._path, self._mode = str(path), file_mode
        self._writer = ConnectionPool(self._connect, 1)
        self._readers = ConnectionPool(self._connect, 4)
        self._unsynced = False
        self._checkpointer = Checkpointer(self._readers)
        self._notifier = Notifier(Path(f"{path}-wake"), file_mode)
        self.notify, self.wait, self.wake = self._notifier.notify, self._notifier.wait, self._notifier.wake

    @property
    def where(self) -> str:
        return f"sqlite:///{self._path}"

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def read(self, work: Callable[[Session], T]) -> T:
        return self._run(self._readers, work)

    def write(self, work: Callable[[Session], T], *, durable: bool, repeatable: bool = True) -> T:
        def transaction(connection: Connection) -> T:
            if connection.durable != durable and connection.wal:  # without WAL, only FULL is safe
                connection.execute("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
                connection.durable = durable
            before = connection.total_changes
            connection.execute("BEGIN IMMEDIATE")
            result = work(connection)
            changes = connection.total_changes - before
            bulk = changes >= BULK
            # Rarer checkpoints save a worker or a bulk call much. One small synced commit is quicker in a short log,
            # which is overwritten rather than extended.
            if connection.log_pages != (pages := 1000 if durable and not bulk else 4000):
                connection.execute(f"PRAGMA wal_autocheckpoint = {pages}")
                connection.log_pages = pages
            connection.execute("COMMIT")
            if changes:
                self._unsynced = not connection.durable
            if durable and bulk and connection.wal:
                self._checkpointer.start()
            return result

        return self._run(self._writer, transaction)

    def join(self, caller: AppConnection) -> Session | None:
        # All on the caller's connection: it may hold the write lock, for which one of mailq's would wait in vain.
        caller.expect("sqlite", self.where)
        db = AppSession(caller)
        path = db.rows("PRAGMA database_list")[0][2]
        if not _same_file(path, self._path):
            raise caller.elsewhere(f"the SQLite file {path or ':memory:'}", self.where)
        if (mode := caller.mode()) == "autocommit":
            return None
        if mode == "idle":  # as the driver itself would before an INSERT, but not before a SAVEPOINT
            db.rows("BEGIN IMMEDIATE")
        try:
            # Write first: SQLite waits for the write lock only in a transaction that has not read yet.
            db.rows("DELETE FROM mailq_schema WHERE 0")
        except StoreError as error:
            if "no such table" not in str(error):
                raise
        db.migrate(self._path)
        return db

    def stored_format(self) -> int | None:
        if not os.path.exists(self._path):
            return None
        try:
            with closing(sqlite3.connect(self._path, factory=Connection)) as connection:
                return connection.stored_format()
        except sqlite3.Error as error:
            raise self._explain(error, error.sqlite_errorcode & 0xFF) from error

    def scrub(self) -> None:
        self._run(self._writer, lambda connection: connection.rows("PRAGMA wal_checkpoint(TRUNCATE)"))

    def sync(self) -> None:
        if self._unsynced:  # a synced commit carries all earlier ones to the disk
            self.write(lambda db: db.rows("UPDATE mailq_schema SET synced_at = ?", (self.now(),)), durable=True)

    def close(self) -> None:
        self._checkpointer.finish()
        self._readers.close()
        self._writer.close()
        self._notifier.close()

    def _run(self, pool: ConnectionPool[Connection], work: Callable[[Connection], T]) -> T:
        # SQLite's own waiting sleeps up to 100 ms at a time, which starves a worker beside busy producers.
        started = time.monotonic()
        while True:
            try:
                return self._once(pool, work)
            except (sqlite3.Error, OSError) as error:
                waited = time.monotonic() - started
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL) or waited > LOCK_WAIT_S:
                    pool.close()
                    raise self._explain(error, code) from error
                time.sleep(random.uniform(0.0001, 0.001 + min(waited / 50, 0.05)))

    def _once(self, pool: ConnectionPool[Connection], work: Callable[[Connection], T]) -> T:
        connection = pool.take()
        while not self._is_current(connection):
            log.warning("%s was deleted or replaced; opening it anew", self._path)
            pool.drop(connection)
            self._readers.close()
            self._writer.close()
            connection = pool.take()
        try:
            return work(connection)
        finally:
            try:
                connection.rollback()  # does nothing after a commit
            finally:
                pool.give(connection)

    def _is_current(self, connection: Connection) -> bool:
        try:
            return os.path.samestat(connection.file, os.stat(self._path))
        except OSError:
            return False

    def _connect(self) -> Connection:
        self._create_file()
        connection = sqlite3.connect(
            self._path,
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
            factory=Connection,
            cached_statements=512,
        )
        try:
            connection.file = os.stat(self._path)
            for pragma in (
                "synchronous = FULL",
                "fullfsync = ON",
                "secure_delete = ON",
                "journal_size_limit = 33554432",
            ):
                connection.execute(f"PRAGMA {pragma}")
            self._prepare(connection)
            connection.wal = connection.rows("PRAGMA journal_mode")[0][0] == "wal"
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_file(self) -> None:
        # Looked for first: once the file exists, they may be another process's.
        leftovers = [name for name in (f"{self._path}-wal", f"{self._path}-shm") if os.path.exists(name)]
        if os.path.exists(self._path):
            return
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, self._mode))
            for name in leftovers:
                Path(name).unlink(missing_ok=True)
            os.chmod(self._path, self._mode)  # whatever the umask
            log.info("created the store %s", self._path)

    def _prepare(self, connection: Connection) -> None:
        if connection.stored_format() != FORMAT:
            # The journal mode is stored in the file, so an app's own database keeps the one it has.
            if not connection.rows("SELECT 1 FROM sqlite_master LIMIT 1"):
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("BEGIN IMMEDIATE")
            connection.migrate(self._path)
            connection.execute("COMMIT")

    def _explain(self, error: Exception, code: int) -> StoreError:
        advice = ""
        if isinstance(error, PermissionError) or code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            advice = (
                ". This user must be able to write the file and its folder. If the app and the worker are different"
                " users, give them one group, set QUEUE_FILE_MODE=0660 and chmod the existing files"
            )
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            advice = ". Check that its disk has room"
        elif code == sqlite3.SQLITE_NOTADB:
            advice = ". Check QUEUE_URL"
        elif code == sqlite3.SQLITE_BUSY:
            advice = (
                f". Its write lock was held for over {LOCK_WAIT_S} s. If this call is inside a transaction on that"
                " database, such as Django's atomic(), make it after the commit"
            )
        return StoreError(f"can't use the store {self._path}: {error}{advice}")
