"""pgqueuer on asyncpg and uvloop, with pooled aiosmtplib connections."""

from __future__ import annotations

import json

import asyncpg
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.adapters.aio_pool import send
from benchmarks.adapters.common import CONFIG, HOST, noop
from benchmarks.workload import Mail

queries: Queries


async def connect() -> None:
    global queries
    connection = await asyncpg.connect(host=HOST, port=CONFIG["pg_port"], user="bench", ssl=False)
    queries = Queries(AsyncpgDriver(connection))


async def setup() -> None:
    await queries.install()


async def enqueue(mail: Mail) -> None:
    await queries.enqueue("send", json.dumps(mail).encode())


async def enqueue_many(mails: list[Mail]) -> None:
    await queries.enqueue(["send"] * len(mails), [json.dumps(mail).encode() for mail in mails], [0] * len(mails))


async def enqueue_noops(marks: list[bool]) -> None:
    await queries.enqueue(["noop"] * len(marks), [b"1" if mark else None for mark in marks], [0] * len(marks))


async def work() -> None:
    manager = QueueManager(queries)

    @manager.entrypoint("send")
    async def send_job(job: Job) -> None:
        await send(json.loads(job.payload or b""))

    @manager.entrypoint("noop")
    async def noop_job(job: Job) -> None:
        noop(bool(job.payload))

    if CONFIG.get("defaults"):
        await manager.run()
    else:
        await manager.run(batch_size=100, max_concurrent_tasks=400)
