"""The tables. Times are milliseconds since 1970."""

from __future__ import annotations

from mailq.errors import StoreError

VERSION = 1

STATEMENTS = (
    """CREATE TABLE mailq_jobs (
        id TEXT NOT NULL PRIMARY KEY,
        name TEXT NOT NULL,
        queue TEXT NOT NULL,
        lane TEXT NOT NULL,
        priority INTEGER NOT NULL,
        max_attempts INTEGER,
        job_key TEXT,
        label TEXT NOT NULL,
        tags TEXT NOT NULL,
        blobs TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        expires_at INTEGER,
        state TEXT NOT NULL,
        due_at INTEGER NOT NULL,
        lease_until INTEGER NOT NULL,
        attempts INTEGER NOT NULL,
        lost_leases INTEGER NOT NULL,
        revived INTEGER NOT NULL,
        ended_at INTEGER,
        error TEXT,
        result TEXT,
        history TEXT,
        token TEXT NOT NULL,
        track TEXT NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX mailq_jobs_waiting ON mailq_jobs (track, due_at, id) WHERE state = 'waiting'",
    "CREATE INDEX mailq_jobs_queue ON mailq_jobs (state, queue, id)",
    "CREATE INDEX mailq_jobs_ended ON mailq_jobs (ended_at, state, queue) WHERE ended_at IS NOT NULL",
    "CREATE UNIQUE INDEX mailq_jobs_key ON mailq_jobs (job_key) WHERE job_key IS NOT NULL",
    "CREATE TABLE mailq_payloads (job_id TEXT NOT NULL PRIMARY KEY, payload TEXT NOT NULL)",
    "CREATE TABLE mailq_tags (tag TEXT NOT NULL, job_id TEXT NOT NULL, PRIMARY KEY (tag, job_id)) WITHOUT ROWID",
    """CREATE TABLE mailq_blobs (
        hash TEXT NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (hash, part)
    )""",
    """CREATE TABLE mailq_blob_uses (
        hash TEXT NOT NULL, job_id TEXT NOT NULL, PRIMARY KEY (hash, job_id)
    ) WITHOUT ROWID""",
    "CREATE TABLE mailq_values (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    """CREATE VIEW mailq_failed_jobs AS
        SELECT id, name, queue, label, attempts, error, result, payload, created_at, ended_at AS failed_at
        FROM mailq_jobs LEFT JOIN mailq_payloads ON job_id = id
        WHERE state = 'failed'""",
    "CREATE TABLE mailq_schema (version INTEGER NOT NULL, synced_at INTEGER NOT NULL)",
    f"INSERT INTO mailq_schema VALUES ({VERSION}, 0)",
)


def check_version(found: int, where: str) -> None:
    if found != VERSION:
        raise StoreError(f"{where} has format {found}, and this mailq knows format {VERSION}; upgrade mailq")
