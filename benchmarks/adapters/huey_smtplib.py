"""SqliteHuey (WAL, no result store) and smtplib. huey has no bulk enqueue."""

from __future__ import annotations

from huey import SqliteHuey

from benchmarks.adapters.common import CONFIG, CONNECTIONS, noop, send_blocking
from benchmarks.workload import Mail

huey = SqliteHuey(filename="queue.db", fsync=CONFIG["fsync"], results=False, timeout=30)
send_task = huey.task(retries=3)(send_blocking)
noop_task = huey.task()(noop)


def setup() -> None:
    """Creating the Huey object made the tables."""


def enqueue(mail: Mail) -> None:
    send_task(mail)


def enqueue_noops(marks: list[bool]) -> None:
    for mark in marks:
        noop_task(mark)


def work() -> None:
    tuned = {"workers": CONFIG.get("workers", CONNECTIONS), "worker_type": CONFIG.get("worker_type", "thread")}
    huey.storage.close()  # forked workers must not share a connection
    huey.create_consumer(**({} if CONFIG.get("defaults") else tuned)).run()
