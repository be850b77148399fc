"""A record as a row of mailq_jobs."""

from __future__ import annotations

from msgspec.structs import astuple

from mailq.jobs.record import Record
from mailq.jobs.store import HIGHEST_PRIORITY, Head
from mailq.stores.sql.database import Row
from mailq.stores.sql.dialects import Dialect

# In the order of Record's fields.
_FIXED = "id, name, queue, lane, priority, max_attempts, job_key, label, tags, blobs, created_at, expires_at"
_CHANGING = "state, due_at, lease_until, attempts, lost_leases, revived, ended_at, error, result, history, token"
CHANGING = tuple(_CHANGING.split(", "))


def columns(dialect: Dialect, payload: bool, locking: bool = False) -> str:
    """What to select for `record_of`."""
    lock = dialect.as_locked if locking else ""
    last = f"(SELECT {dialect.payload} FROM mailq_payloads WHERE job_id = id {lock})" if payload else "NULL"
    return f"{_FIXED}, {_CHANGING}, {last}"


def track_of(queue: str, lane: str, priority: int) -> str:
    """One indexed string for a queue, lane and priority, which sorts the higher priority first."""
    return f"{queue}\t{lane}\t{HIGHEST_PRIORITY - priority:07}"


def head_of(track: str, due: int) -> Head:
    queue, lane, rank = track.split("\t")
    return Head(queue, lane, HIGHEST_PRIORITY - int(rank), due)


def row_of(record: Record) -> Row:
    values = astuple(record)
    track = track_of(record.queue, record.lane, record.priority)
    return (*values[:8], "\n".join(record.tags), "\n".join(record.blobs), *values[10:23], track)


def record_of(row: Row) -> Record:
    tags, blobs = row[8], row[9]
    return Record(*row[:8], tuple(tags.split("\n")) if tags else (), tuple(blobs.split()), *row[10:])  # type: ignore[call-arg]
