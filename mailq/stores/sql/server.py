"""What PostgreSQL and MySQL share: pooled connections, repeats, the server's clock and callers' transactions."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from mailq.errors import StoreError
from mailq.stores.sql import schema
from mailq.stores.sql.address import DatabaseUrl
from mailq.stores.sql.database import Row, Session
from mailq.stores.sql.pool import ConnectionPool
from mailq.stores.sql.script import Loader, Script

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

T = TypeVar("T")
ErrorKind = Literal["deadlock", "lost", "miscount", "no table", "exists", "other"]

CONNECTIONS = 8  # most for one process
CLOCK_CHECK_S = 5  # seconds between looks at the server's clock
MIGRATE = "Run `mailq migrate` as a user who may create tables, or give them the output of `mailq migrate --sql`"
CLEAR_PASSWORD = (
    "the server wants the password in clear, which needs TLS (sslmode=disable in QUEUE_URL allows it without)"
)

log = logging.getLogger("mailq")


class ServerError(Exception):
    """A driver's error, sorted by what helps."""

    def __init__(self, message: str, kind: ErrorKind = "other"):
        super().__init__(message)
        self.kind = kind


def silence(seconds: int) -> ServerError:
    return ServerError(f"no answer in {seconds} s (read_timeout in QUEUE_URL changes that)")


def locked_out() -> ServerError:
    return ServerError(
        "waited too long for a lock. Has a transaction that is still open queued a job with the same key?"
    )


class ServerConnection(Protocol):
    """One connection."""

    settings: str  # leads each round trip outside a transaction
    commit: str

    @property
    def load(self) -> Loader | None: ...

    def begin(self, durable: bool) -> str: ...

    def bind(self, sql: str, literals: Sequence[str]) -> str:
        """A statement of a transaction, with its values. It need not be sent."""

    def send(self, sql: str) -> tuple[list[Row], int]:
        """Run statements in one round trip. Gives the last one's rows and count, or raises `ServerError`."""

    def close(self) -> None: ...


class SqlServer:
    """A `Database`. A subclass connects, and supplies these."""

    vendor: str
    script: type[Script]
    clock: str  # selects the time in milliseconds
    identity: str  # selects the database's name, and then what sets it apart from its namesakes

    def __init__(self, address: DatabaseUrl) -> None:
        self.address = address
        self._pool = ConnectionPool(self._open, CONNECTIONS)
        self._offset = 0
        self._measured: float | None = None
        self._failed: tuple[float, StoreError] | None = None
        self._identity: Row = ()

    def connect(self) -> ServerConnection:
        raise NotImplementedError

    def version(self, link: ServerConnection) -> int | None:
        """Of the schema. None if there is none."""
        raise NotImplementedError

    def make_tables(self, link: ServerConnection) -> None:
        """Under a lock, and only if they are still missing then."""
        raise NotImplementedError

    def enter(self, caller: AppConnection) -> Session | None:
        """`join`, for a caller that is known to be on this database."""
        return None if caller.mode() == "autocommit" else self.script(caller.execute, hold=False)

    @property
    def where(self) -> str:
        return self.address.shown

    def now(self) -> int:
        if self._measured is None:  # the first job's due time must be on the server's clock too
            try:
                self.read(lambda _: None)
            except StoreError as error:
                self._measured, self._failed = -CLOCK_CHECK_S, (time.monotonic(), error)
        return time.time_ns() // 1_000_000 + self._offset

    def read(self, work: Callable[[Session], T]) -> T:
        return self._run(lambda link: work(self.script(link.send, hold=True, preamble=link.settings)))

    def write(self, work: Callable[[Session], T], *, durable: bool, repeatable: bool = True) -> T:
        def transaction(link: ServerConnection, hopeful: bool) -> T:
            db = self.script(link.send, hold=True, hopeful=hopeful, bind=link.bind, load=link.load)
            db.later(link.begin(durable))
            result = work(db)
            db.later(link.commit)
            try:
                db.flush()
            except ServerError as failure:
                if failure.kind == "lost" and not repeatable:
                    failure.kind = "other"
                raise
            return result

        def attempts(link: ServerConnection) -> T:
            try:
                return transaction(link, hopeful=repeatable)
            except ServerError as failure:
                if failure.kind != "miscount":
                    raise
            link.send("ROLLBACK")
            return transaction(link, hopeful=False)

        return self._run(attempts)

    def join(self, caller: AppConnection) -> Session | None:
        caller.expect(self.vendor, self.where)
        if not self._identity:
            self._identify()
        theirs = tuple(map(str, caller.execute(self.identity)[0][0]))
        if theirs != self._identity and theirs != self._identify():  # which changes when the server restarts
            twin = " on another server or in another schema" if theirs[0] == self._identity[0] else ""
            raise caller.elsewhere(f"the database {theirs[0]}{twin}", self.where)
        return self.enter(caller)

    def sync(self) -> None:
        """Nothing to do: the server itself flushes within a second what a commit did not wait for."""

    def close(self) -> None:
        self._pool.close()
        self._identity = ()

    def _identify(self) -> Row:
        self._identity = tuple(map(str, self.read(lambda db: db.rows(self.identity))[0]))
        return self._identity

    def _run(self, work: Callable[[ServerConnection], T]) -> T:
        if failed := self._failed:  # `now` has just waited for the server in vain; once is enough
            self._failed = None
            if time.monotonic() - failed[0] < 0.1:
                raise failed[1]
        deadlocks = losses = 0
        while True:
            try:
                return self._once(work)
            except ServerError as failure:
                if failure.kind == "deadlock" and (deadlocks := deadlocks + 1) < 20:
                    time.sleep(random.uniform(0, 0.005 * deadlocks))
                    continue
                self._pool.close()  # the idle ones are likely to be as dead
                if failure.kind not in ("lost", "no table") or (losses := losses + 1) > 2:
                    raise StoreError(f"can't use the store {self.where}: {failure}") from None

    def _once(self, work: Callable[[ServerConnection], T]) -> T:
        try:
            link = self._pool.take(self.address.read_timeout)
        except Empty:
            raise silence(self.address.read_timeout) from None
        try:
            if self._measured is None or time.monotonic() - self._measured > CLOCK_CHECK_S:
                self._measure(link)
            result = work(link)
        except BaseException:
            self._pool.drop(link)  # which rolls back, whatever state it is in
            raise
        self._pool.give(link)
        return result

    def _measure(self, link: ServerConnection) -> None:
        before = time.time_ns() // 1_000_000
        theirs = int(link.send(self.clock)[0][0][0])
        after = time.time_ns() // 1_000_000
        # The least change that fits the answer, so that clocks which agree give no jitter.
        self._offset = min(max(self._offset, theirs - after - 1), theirs - before + 1)
        self._measured = time.monotonic()

    def _open(self) -> ServerConnection:
        link = self.connect()
        try:
            if (version := self.version(link)) is None:
                try:
                    self.make_tables(link)
                except ServerError as failure:
                    raise ServerError(f"its tables are missing, and making them failed: {failure}. {MIGRATE}") from None
                version = self.version(link)
            schema.check_version(version or 0, self.where)
        except BaseException:
            with suppress(Exception):
                link.close()
            raise
        return link
