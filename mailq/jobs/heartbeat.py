"""Which workers are alive, as they report it themselves."""

from __future__ import annotations

import os
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mailq.jobs.operations import edit_value
from mailq.jobs.pauses import ALL
from mailq.jobs.record import new_token
from mailq.jobs.store import Store, Swap

INTERVAL_S = 10  # seconds between a worker's reports
SILENCE_MS = 35_000  # after this long without one, it is taken for dead
LATELY_MS = 15 * 60_000  # a worker that cron started this recently will be back

_PREFIX = "worker:"
_VISITED = "worker-visited"


class WorkerInfo(Struct, frozen=True):
    id: str
    host: str
    pid: int
    queues: tuple[str, ...]  # empty for every queue
    started: int
    seen: int


def workers(store: Store) -> list[WorkerInfo]:
    """The live workers, oldest first."""
    listed = [_load(value) for value in store.scan(_PREFIX).values()]
    oldest = store.now() - SILENCE_MS
    return sorted((one for one in listed if one.seen > oldest), key=lambda one: one.started)


def served_queues(live: Iterable[WorkerInfo]) -> set[str]:
    """Those that any of these workers takes. `ALL` stands for every queue."""
    return {queue for one in live for queue in one.queues or (ALL,)}


def has_worker(store: Store) -> bool:
    """Whether a worker is running, or one that comes and goes was here lately."""
    return bool(workers(store)) or int(store.get([_VISITED]).get(_VISITED, 0)) > store.now() - LATELY_MS


class Heartbeat:
    """One worker's entry in the roster."""

    def __init__(self, store: Store, queues: Iterable[str], *, visiting: bool) -> None:
        """A `visiting` worker ends by itself, and is expected to be started again."""
        import socket

        self._store, self._visiting = store, visiting
        self._info = WorkerInfo(new_token(), socket.gethostname(), os.getpid(), tuple(queues), 0, 0)

    def beat(self) -> float:
        """Report in, and strike off the dead. Returns the seconds until the next report."""
        now, name = self._store.now(), _PREFIX + self._info.id
        if now - self._info.seen >= INTERVAL_S * 500:
            listed, info = self._store.scan(_PREFIX), replace(self._info, started=self._info.started or now, seen=now)
            mine = Swap(name, listed.pop(name, None), msgspec.json.encode(info).decode())
            dead = [Swap(other, value, None) for other, value in listed.items() if _load(value).seen < now - SILENCE_MS]
            self._store.swap([mine, *dead])
            self._info = info
        return INTERVAL_S

    def leave(self) -> None:
        edit_value(self._store, _PREFIX + self._info.id, lambda _: None)
        if self._visiting:
            edit_value(self._store, _VISITED, lambda _: str(self._store.now()))


def _load(value: str) -> WorkerInfo:
    return msgspec.json.decode(value, type=WorkerInfo)
