"""A job as users see it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from mailq.jobs.record import Record, State
from mailq.jobs.transitions import history
from mailq.words import moment


@dataclass(frozen=True, slots=True)
class FailedAttempt:
    number: int
    at: datetime
    error: str
    traceback: str


@dataclass(frozen=True, slots=True)
class JobInfo:
    id: str
    name: str
    queue: str
    state: State
    label: str
    priority: int
    key: str | None
    attempts: int
    max_attempts: int | None
    error: str | None
    result: Any
    history: list[FailedAttempt]
    created_at: datetime
    due_at: datetime
    expires_at: datetime | None
    finished_at: datetime | None


def describe(record: Record) -> JobInfo:
    return JobInfo(
        id=record.id,
        name=record.name,
        queue=record.queue,
        state=record.state,
        label=record.label,
        priority=record.priority,
        key=record.key,
        attempts=record.attempts,
        max_attempts=record.max_attempts,
        error=record.error,
        result=msgspec.json.decode(record.result or "null"),
        history=[FailedAttempt(one.number, moment(one.at), one.error, one.trace) for one in history(record)],
        created_at=moment(record.created),
        due_at=moment(record.due),
        expires_at=None if record.expires is None else moment(record.expires),
        finished_at=None if record.ended is None else moment(record.ended),
    )
