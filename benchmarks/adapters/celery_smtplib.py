"""Celery on Redis, prefork, late acks, no result backend, and smtplib."""

from __future__ import annotations

from celery import Celery

from benchmarks.adapters.common import CONFIG, CONNECTIONS, HOST, noop, send_blocking
from benchmarks.workload import EHLO_NAME, Mail

app = Celery(broker=f"redis://{HOST}:{CONFIG['redis_port']}/0")
app.conf.update(task_ignore_result=True, task_acks_late=True)
send_task = app.task(name="send")(send_blocking)
noop_task = app.task(name="noop")(noop)


def setup() -> None:
    """Redis needs no schema."""


def enqueue(mail: Mail) -> None:
    send_task.delay(mail)


def enqueue_many(mails: list[Mail]) -> None:
    with app.producer_or_acquire() as producer:
        for mail in mails:
            send_task.apply_async((mail,), producer=producer)


def enqueue_noops(marks: list[bool]) -> None:
    for mark in marks:
        noop_task.delay(mark)


def work() -> None:
    tuned = [f"--concurrency={CONNECTIONS}", "--prefetch-multiplier=16"]
    tuned += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    base = ["worker", "--loglevel=WARNING", f"--hostname=worker@{EHLO_NAME}"]
    app.worker_main(base if CONFIG.get("defaults") else base + tuned)
