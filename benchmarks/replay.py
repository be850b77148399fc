"""The floor of one `queue()`: the rows that it stores, made beforehand and written with sqlite3 alone."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from benchmarks.scratch import build, home, median_seconds
from benchmarks.workload import make_mail
from mailq import Mail, Queue

TABLES = {"mailq_jobs": "id", "mailq_tags": "job_id", "mailq_payloads": "job_id"}


def bare_commit_seconds(count: int = 550) -> float:
    with home():
        ids = Mail.queue_many(build(make_mail(seq)) for seq in range(count))
        with closing(sqlite3.connect("mailq.sqlite3")) as db:
            selects = {table: f"SELECT * FROM {table} WHERE {key} = ?" for table, key in TABLES.items()}
            jobs = [{table: db.execute(sql, [id]).fetchall() for table, sql in selects.items()} for id in ids]
    with home():
        Queue.pending_count()  # makes the tables
        with closing(sqlite3.connect("mailq.sqlite3", isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = FULL")

            def write(job: dict[str, list[tuple]]) -> None:
                db.execute("BEGIN IMMEDIATE")
                for table, rows in job.items():
                    db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
                db.execute("COMMIT")

            return median_seconds(write, jobs)
