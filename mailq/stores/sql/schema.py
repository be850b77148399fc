"""The tables. Times are milliseconds since 1970."""

from __future__ import annotations

from textwrap import dedent

from mailq.errors import StoreError
from mailq.stores.sql.dialects import Dialect

VERSION = 1

# A word is short and made by mailq, a name is a user's and indexed, a text has any length.
_TABLES = """
    CREATE TABLE mailq_jobs (
        id {word} NOT NULL PRIMARY KEY,
        name {text} NOT NULL,
        queue {word} NOT NULL,
        lane {text} NOT NULL,
        priority INTEGER NOT NULL,
        max_attempts INTEGER,
        job_key {name},
        label {text} NOT NULL,
        tags {text} NOT NULL,
        blobs {text} NOT NULL,
        created_at {number} NOT NULL,
        expires_at {number},
        state {word} NOT NULL,
        due_at {number} NOT NULL,
        lease_until {number} NOT NULL,
        attempts INTEGER NOT NULL,
        lost_leases INTEGER NOT NULL,
        revived INTEGER NOT NULL,
        ended_at {number},
        error {text},
        result {text},
        history {text},
        token {word} NOT NULL,
        track {name} NOT NULL
    ){busy};
    CREATE TABLE mailq_payloads (
        job_id {word} NOT NULL PRIMARY KEY,
        payload {text} NOT NULL
    ){bulky};
    CREATE TABLE mailq_tags (
        tag {name} NOT NULL,
        job_id {word} NOT NULL,
        PRIMARY KEY (tag, job_id)
    ){slim};
    CREATE TABLE mailq_blobs (
        hash {word} NOT NULL,
        copy {word} NOT NULL,
        part INTEGER NOT NULL,
        data {binary} NOT NULL,
        PRIMARY KEY (hash, copy, part)
    ){bulky};
    CREATE TABLE mailq_blob_uses (
        hash {word} NOT NULL,
        job_id {word} NOT NULL,
        PRIMARY KEY (hash, job_id)
    ){busy};
    CREATE TABLE mailq_values (
        name {name} NOT NULL PRIMARY KEY,
        value {text} NOT NULL
    ){slim};
    CREATE VIEW mailq_failed_jobs AS
        SELECT id, name, queue, label, attempts, error, result, payload, created_at, ended_at AS failed_at
        FROM mailq_jobs LEFT JOIN mailq_payloads ON job_id = id
        WHERE state = 'failed';
    CREATE TABLE mailq_schema (
        version INTEGER NOT NULL PRIMARY KEY,
        synced_at {number} NOT NULL
    ){slim}
"""


def statements(dialect: Dialect) -> list[str]:
    """What makes the store in an empty database. The version comes last, so that it proves the rest."""

    def only(condition: str) -> str:
        return f" WHERE {condition}" if dialect.partial_indexes else ""

    waiting = "(track, due_at, id)" if dialect.partial_indexes else "(state, track, due_at, id)"
    return [
        *dedent(_TABLES).strip().format_map(dialect.words).split(";\n"),
        f"CREATE INDEX mailq_jobs_waiting ON mailq_jobs {waiting}" + only("state = 'waiting'"),
        "CREATE INDEX mailq_jobs_queue ON mailq_jobs (state, queue, id)",
        "CREATE INDEX mailq_jobs_ended ON mailq_jobs (ended_at, state, queue)" + only("ended_at IS NOT NULL"),
        "CREATE UNIQUE INDEX mailq_jobs_key ON mailq_jobs (job_key)" + only("job_key IS NOT NULL"),
        *dialect.extras,
        f"INSERT INTO mailq_schema VALUES ({VERSION}, 0)",
    ]


def check_version(found: int, where: str) -> None:
    if found != VERSION:
        raise StoreError(f"{where} has format {found}, and this mailq knows format {VERSION}; upgrade mailq")
