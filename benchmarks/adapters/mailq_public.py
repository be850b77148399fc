"""mailq through its public API and command line, with default durability and logging."""

from __future__ import annotations

import os
import sys

from benchmarks.adapters.common import CONFIG, CONNECTIONS, HOST, noop
from benchmarks.workload import EHLO_NAME, SENDER
from benchmarks.workload import Mail as Input

os.environ |= {
    "QUEUE_URL": "sqlite:///mailq.sqlite3",
    "MAIL_HOST": HOST,
    "MAIL_PORT": str(CONFIG["smtp_port"]),
    "MAIL_FROM_ADDRESS": SENDER,
    "MAIL_EHLO_NAME": EHLO_NAME,
    "MAIL_CONNECTIONS": str(CONNECTIONS),
}
if "pg_port" in CONFIG:
    os.environ["QUEUE_URL"] = f"postgresql://bench@{HOST}:{CONFIG['pg_port']}/bench"
if "mysql_port" in CONFIG:
    os.environ["QUEUE_URL"] = f"mysql://root@{HOST}:{CONFIG['mysql_port']}/bench"
if "redis_port" in CONFIG:
    os.environ["QUEUE_URL"] = f"redis://{HOST}:{CONFIG['redis_port']}/0"
os.environ |= CONFIG.get("settings", {})

from benchmarks.scratch import build
from mailq import Job, Mail, Queue


class Noop(Job):
    async def handle(self, data: bool) -> None:
        noop(data)


class PlainNoop(Job):
    def handle(self, data: bool) -> None:
        noop(data)


def connect() -> None:
    """Settings, imports and the store are lazy. The peers too are connected before their clock starts."""
    Queue.job("none")
    Mail.to(SENDER).text("Hello").as_bytes()


def setup() -> None:
    if count := CONFIG.get("suppressed"):
        from mailq.delivery.suppression import suppress
        from mailq.runtime.app import current

        suppress(current().store, [f"user{n}@elsewhere.test" for n in range(count)], "benchmark")


def enqueue(mail: Input) -> None:
    build(mail).queue()


def enqueue_many(mails: list[Input]) -> None:
    Mail.queue_many(map(build, mails))


def enqueue_noops(marks: list[bool]) -> None:
    Queue.push_many(PlainNoop if "pool" in CONFIG else Noop, marks)


def work() -> None:
    command = [sys.executable, "-m", "mailq", "worker"]
    if "count" in CONFIG:  # only the no-op measure has jobs of its own
        # Plain handlers get the eight processes that Celery has.
        os.environ |= {"QUEUE_APP": __name__, "QUEUE_CONCURRENCY": "8" if "pool" in CONFIG else "100"}
        command += ["--pool", "thread"] if CONFIG.get("pool") == "thread" else []
    os.execv(sys.executable, command)
