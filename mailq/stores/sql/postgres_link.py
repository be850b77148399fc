"""A connection to PostgreSQL, and one that listens for new jobs."""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable
from typing import Any

from mailq.errors import ConfigError
from mailq.stores.sql.address import Address, unknown_option
from mailq.stores.sql.database import Row
from mailq.stores.sql.server import CLEAR_PASSWORD, Trouble, locked_out, silence
from mailq.stores.sql.watchdog import Watch

try:
    import psycopg
    from psycopg import pq
    from psycopg.adapt import Loader, Transformer
except ImportError:
    raise ConfigError("a PostgreSQL QUEUE_URL needs the postgres extra: pip install '.[postgres]'") from None

_NOT_IN_CLEAR = "!password"
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_WORDS = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}


def conninfo(address: Address, options: dict[str, str]) -> dict[str, str]:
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


class _AsBytes(Loader):
    def load(self, data: Any) -> bytes:
        return bytes(data)


def _connect(conninfo: dict[str, str], why: str = "") -> psycopg.Connection[Row]:
    try:
        return psycopg.connect(psycopg.conninfo.make_conninfo(**conninfo), autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        if conninfo.get("require_auth") != _NOT_IN_CLEAR or _NOT_IN_CLEAR not in str(error):
            raise Trouble(why + _first_line(error)) from None
    return _connect(conninfo | {"require_auth": "", "sslmode": "require"}, f"{CLEAR_PASSWORD}: ")


class PostgresLink:
    def __init__(self, conninfo: dict[str, str], seconds: int) -> None:
        self._connection = _connect(conninfo)
        self._connection.adapters.register_loader("varchar", _AsBytes)
        self.libpq = self._connection.pgconn
        self._loader = Transformer(self._connection)
        self._watch, self._seconds, self._pid = Watch(self.libpq.socket, seconds), seconds, os.getpid()
        encoding = self._connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII", None):
            self.close()
            raise Trouble(f"the database's encoding is {encoding}, which can't hold all text. Use one in UTF8")

    def send(self, sql: str) -> tuple[list[Row], int]:
        # One blocking call. A cursor gives up the GIL many times for each statement, and beside a busy event loop
        # waits for it each time.
        try:
            with self._watch:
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

    def _sort(self, message: str, code: bytes) -> Trouble:
        if self._watch.fired:
            return silence(self._seconds)
        if self.libpq.status != pq.ConnStatus.OK or code[:2] == b"08":
            return Trouble(message, "lost")
        if code == b"55P03":
            return locked_out()
        return Trouble(message, "deadlock" if code[:2] == b"40" else "no table" if code == b"42P01" else "other")


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]


class Listener:
    """Only a hint: without its connection, `wait` just lets the time pass."""

    def __init__(self, connect: Callable[[], PostgresLink]) -> None:
        self.pid = os.getpid()
        self._connect = connect
        self._link: PostgresLink | None = None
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
        except (Trouble, psycopg.Error):
            self._hang_up()
            self._retry_at = time.monotonic() + 2
            return False

    def _listen(self) -> None:
        self._link = link = self._connect()
        # A pooler gives out a process id of its own. A LISTEN through it would stay on a session that others get.
        if link.send("SELECT pg_backend_pid()")[0][0][0] == link.libpq.backend_pid:
            link.send("LISTEN mailq")
        else:
            self._hang_up()
            self._retry_at = float("inf")

    def _hang_up(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
