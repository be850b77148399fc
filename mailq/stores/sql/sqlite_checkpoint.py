"""After a bulk write, copies SQLite's log into its file while the caller goes on."""

from __future__ import annotations

import sqlite3
import threading
from contextlib import suppress
from queue import Empty

from mailq.errors import StoreError
from mailq.stores.sql.pool import ConnectionPool
from mailq.stores.sql.sqlite_session import Connection


class Checkpointer:
    """Nothing depends on it: the jobs are safe in the log, and a later commit copies what this did not."""

    def __init__(self, pool: ConnectionPool[Connection]) -> None:
        self._pool = pool
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread and self._thread.is_alive():
            return
        try:
            connection = self._pool.take(0)  # opened here, since the caller may go on to delete the store
        except (Empty, sqlite3.Error, OSError, StoreError):
            return
        thread = threading.Thread(target=self._copy, args=[connection], name="mailq-checkpoint", daemon=False)
        try:
            thread.start()
            self._thread = thread
        except RuntimeError:  # Python is exiting, or allows no more threads
            self._copy(connection)

    def finish(self) -> None:
        if self._thread:
            self._thread.join()

    def _copy(self, connection: Connection) -> None:
        with suppress(sqlite3.Error):
            connection.rows("PRAGMA wal_checkpoint(PASSIVE)")
        self._pool.give(connection)
