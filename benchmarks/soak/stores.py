"""Each store for the soak, with a way to take it away: a server is crashed, and a store without one is locked."""

from __future__ import annotations

import fcntl
import os
import signal
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import services
from tests.backends.redis import RedisServer
from tests.support.servers import MariaDB


class Store(NamedTuple):
    url: str
    outage: Callable[[], AbstractContextManager[None]]
    files: Callable[[], Iterable[Path]]

    def megabytes(self) -> float:
        size = 0
        for file in self.files():
            with suppress(FileNotFoundError):  # the workers go on meanwhile
                size += file.stat().st_size
        return size / 2**20


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        yield Path(folder)


@contextmanager
def _crashed(kill: Callable[[], object], start: Callable[[], object]) -> Iterator[None]:
    kill()
    yield
    start()


@contextmanager
def sqlite() -> Iterator[Store]:
    @contextmanager
    def locked() -> Iterator[None]:
        with closing(sqlite3.connect(folder / "queue.db", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    with _folder() as folder:
        yield Store(f"sqlite:///{folder}/queue.db", locked, partial(folder.glob, "queue.db*"))


@contextmanager
def files() -> Iterator[Store]:
    @contextmanager
    def locked() -> Iterator[None]:
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    with _folder() as folder:
        yield Store(f"file://{folder}", locked, partial(folder.glob, "*/*"))


@contextmanager
def postgres() -> Iterator[Store]:
    def start() -> None:
        up.enter_context(cluster.running(signal.SIGQUIT))  # stops as a crash does, with no checkpoint

    with _folder() as folder, ExitStack() as up:
        cluster = services.Postgres(str(folder))
        start()
        url = f"postgresql://bench@{services.HOST}:{cluster.port}/bench"
        yield Store(url, partial(_crashed, up.close, start), partial(folder.glob, "base/*/*"))


@contextmanager
def mariadb() -> Iterator[Store]:
    with MariaDB() as server:
        url = server.url(server.new_database())
        yield Store(url, partial(_crashed, server.kill, server.start), partial(server.folder.glob, "data/ibdata*"))


@contextmanager
def redis() -> Iterator[Store]:
    with _folder() as folder:
        server = RedisServer(folder, "--appendonly", "yes", "--appendfsync", "always")
        try:
            yield Store(server.url, partial(_crashed, server.kill, server.start), partial(folder.glob, "**/*.aof*"))
        finally:
            server.kill()


STORES = {store.__name__: store for store in (sqlite, postgres, mariadb, redis, files)}
