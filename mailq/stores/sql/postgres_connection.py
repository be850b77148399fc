"""A connection to PostgreSQL, and one that listens for new jobs."""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from mailq.errors import ConfigError
from mailq.stores.sql.address import DatabaseUrl, unknown_option
from mailq.stores.sql.database import Row
from mailq.stores.sql.script import Loader, inline
from mailq.stores.sql.server import CLEAR_PASSWORD, ErrorKind, ServerError, locked_out, silence
from mailq.stores.sql.watchdog import SocketTimeout

try:
    import psycopg
    from psycopg import adapt, pq
except ImportError:
    raise ConfigError("a PostgreSQL QUEUE_URL needs the postgres extra: pip install '.[postgres]'") from None

# Every statement is written for one index, but a queue's statistics are nearly always out of date. These leave the
# planner no other way.
_WAYS = ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin", "material")
_PLANNER = ["jit", *(f"enable_{way}" for way in _WAYS)]
_PLANS_LAST = 1  # seconds; a plan that was made for an empty table may not suit a full one
_NOT_IN_CLEAR = "!password"
_KINDS: dict[bytes, ErrorKind] = {b"42P01": "no table", b"22P02": "miscount"}
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_WORDS = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}


def conninfo(address: DatabaseUrl, options: dict[str, str]) -> dict[str, str]:
    """libpq's parameters."""
    hosts, ports = (",".join(part) for part in zip(*address.hosts, strict=True))
    given = {"host": hosts, "port": ports.strip(",") and ports, "dbname": address.database, "user": address.user}
    given |= {"password": address.password, "sslmode": options.pop("ssl", ""), **options}  # `ssl` is asyncpg's name
    given = {name: value for name, value in given.items() if value}
    known = [option.keyword.decode() for option in pq.Conninfo.get_defaults()]
    for name in given.keys() - known:
        raise unknown_option(name, known)
    if mode := given.get("sslmode", "").lower():
        given["sslmode"] = _SSL_WORDS.get(mode, mode.replace("_", "-"))
        if given["sslmode"] not in _SSL_MODES:
            raise ConfigError(f"QUEUE_URL: sslmode must be one of {', '.join(_SSL_MODES)}")
    defaults = {"fallback_application_name": "mailq", "keepalives_idle": "30"}
    may_be_plain = given.get("sslmode", os.environ.get("PGSSLMODE", "prefer")) in ("allow", "prefer")
    if may_be_plain and not address.is_local and "require_auth" in known and "PGREQUIREAUTH" not in os.environ:
        defaults["require_auth"] = _NOT_IN_CLEAR
    return defaults | given | {"connect_timeout": str(address.connect_timeout), "client_encoding": "UTF8"}


class _AsBytes(adapt.Loader):
    def load(self, data: Any) -> bytes:
        return bytes(data)


def _connect(conninfo: dict[str, str], why: str = "") -> psycopg.Connection[Row]:
    try:
        return psycopg.connect(psycopg.conninfo.make_conninfo(**conninfo), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        if conninfo.get("require_auth") != _NOT_IN_CLEAR or _NOT_IN_CLEAR not in str(error):
            raise ServerError(why + _first_line(error)) from None
    return _connect(conninfo | {"require_auth": "", "sslmode": "require"}, f"{CLEAR_PASSWORD}: ")


def _settings(seconds: int, path: str | None) -> dict[str, object]:
    settings: dict[str, object] = {
        **dict.fromkeys(_PLANNER, "off"),
        "lock_timeout": seconds * 500,
        # So that a frozen or cut-off process lets go of its locks.
        "idle_in_transaction_session_timeout": seconds * 1000,
        "tcp_user_timeout": seconds * 1000,
    }
    if path:
        settings["search_path"] = ", ".join('"{}"'.format(one.strip().replace('"', '""')) for one in path.split(","))
    return settings


class PostgresConnection:
    """Behind a pooler the session is not mailq's: there each transaction has its settings, and nothing is prepared."""

    commit = "COMMIT"

    def __init__(self, conninfo: dict[str, str], seconds: int, path: str | None) -> None:
        self._connection = _connect(conninfo)
        self._connection.adapters.register_loader("varchar", _AsBytes)
        self.libpq = self._connection.pgconn
        self._loader = adapt.Transformer(self._connection)
        self._watch, self._seconds, self._pid = SocketTimeout(self.libpq.socket, seconds), seconds, os.getpid()
        self._prepared: dict[str, str] = {}
        self._unsent: list[str] = []
        self._replan_at = 0.0
        try:
            self._set_up(_settings(seconds, path))
        except ServerError:
            self.close()
            raise

    @property
    def load(self) -> Loader:
        return self.send

    def begin(self, durable: bool) -> str:
        if self._prepared and time.monotonic() > self._replan_at:
            self._prepared, self._unsent = {}, ["DEALLOCATE ALL"]
        flush = "" if durable else "SET LOCAL synchronous_commit = off"
        return f"BEGIN ISOLATION LEVEL READ COMMITTED; {self.settings}{flush}"

    def bind(self, sql: str, literals: Sequence[str]) -> str:
        if self.pooled:
            return inline(sql, literals)
        if not (name := self._prepared.get(sql)):
            if not self._prepared:
                self._replan_at = time.monotonic() + _PLANS_LAST
            name = self._prepared[sql] = f"mailq{len(self._prepared)}"
            self._unsent.append(f"PREPARE {name} AS {inline(sql, [f'${n + 1}' for n in range(len(literals))])}")
        return f"EXECUTE {name}({','.join(literals)})"

    def send(self, sql: str, values: Sequence[bytes] = ()) -> tuple[list[Row], int]:
        if self._unsent:  # apart, since a statement that fails would keep those after it from being prepared
            unsent, self._unsent = self._unsent, []
            self.send(";\n".join(unsent))
        # One blocking call. A cursor gives up the GIL many times for each statement, and beside a busy event loop
        # waits for it each time.
        try:
            with self._watch:
                if values:
                    result = self.libpq.exec_params(sql.encode(), values, None, [pq.Format.BINARY] * len(values))
                else:
                    result = self.libpq.exec_(sql.encode())
        except psycopg.Error as error:
            raise self._sort(_first_line(error), b"") from None
        if result.status == pq.ExecStatus.TUPLES_OK:
            self._loader.set_pgresult(result)
            return self._loader.load_rows(0, result.ntuples, tuple), 0
        if result.status == pq.ExecStatus.COMMAND_OK:
            return [], result.command_tuples or 0
        message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        code = result.error_field(pq.DiagnosticField.SQLSTATE) or b""
        raise self._sort(_first_line(message.decode(errors="replace")), code)

    def close(self) -> None:
        self._watch.socket.close()
        if self._pid == os.getpid():  # a child's goodbye would end its parent's session
            self._connection.close()

    def _set_up(self, settings: dict[str, object]) -> None:
        encoding = self._connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII", None):
            raise ServerError(f"the database's encoding is {encoding}, which can't hold all text. Use one in UTF8")
        # A pooler gives out a process id of its own.
        self.pooled: bool = self.send("SELECT pg_backend_pid()")[0][0][0] != self.libpq.backend_pid
        self.settings = "".join([f"SET LOCAL {name} = {value}; " for name, value in settings.items() if self.pooled])
        if not self.pooled:
            settings["plan_cache_mode"] = "force_generic_plan"
            self.send("; ".join([f"SET {name} = {value}" for name, value in settings.items()]))

    def _sort(self, message: str, code: bytes) -> ServerError:
        if self._watch.fired:
            return silence(self._seconds)
        if self.libpq.status != pq.ConnStatus.OK or code[:2] == b"08":
            return ServerError(message, "lost")
        if code == b"55P03":
            return locked_out()
        if code == b"3F000":
            return ServerError("the schema does not exist, or this user may not use it. CREATE SCHEMA comes first")
        return ServerError(message, "deadlock" if code[:2] == b"40" else _KINDS.get(code, "other"))


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]


class PostgresListener:
    """Only a hint: without its connection, `wait` just lets the time pass."""

    def __init__(self, connect: Callable[[], PostgresConnection]) -> None:
        self.pid = os.getpid()
        self._connect = connect
        self._link: PostgresConnection | None = None
        self._retry_at = 0.0
        self._woken = threading.Event()
        self._waiting = threading.Lock()

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self._woken.is_set() and (left := end - time.monotonic()) > 0:
            with self._waiting:
                if self._heard(min(left, 0.25)):  # in slices, to notice `wake`
                    break
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        if self._link:
            self.wake()
            with self._waiting:
                self._hang_up()

    def _heard(self, seconds: float) -> bool:
        try:
            if not self._link and time.monotonic() >= self._retry_at:
                self._listen()
                return bool(self._link)  # jobs may have come while nobody listened
            if not self._link:
                return self._woken.wait(seconds)
            libpq, poll = self._link.libpq, select.poll()
            poll.register(libpq.socket, select.POLLIN)
            if not poll.poll(seconds * 1000):
                return False
            libpq.consume_input()
            return bool(list(iter(libpq.notifies, None)))
        except (ServerError, psycopg.Error):
            self._hang_up()
            self._retry_at = time.monotonic() + 2
            return False

    def _listen(self) -> None:
        self._link = link = self._connect()
        if not link.pooled:  # or the LISTEN would stay on a session that others get
            link.send("LISTEN mailq")
        else:
            self._hang_up()
            self._retry_at = float("inf")

    def _hang_up(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
