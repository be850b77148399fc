"""Every change of a job's state, as a function from its record to the next."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mailq.jobs.outcome import MAX_ERROR, Outcome
from mailq.jobs.record import Record, storable

ISOLATE_AFTER = 2  # after this many lost leases in a row, a job runs apart from the others that lost them
FAIL_AFTER = 4  # and after this many, it fails
LAST_TRY_LEASES = 10  # leases before its last try, so that a spell of crashes with another cause can pass
HISTORY = 25
MAX_NOTE = 300
JITTER = 0.1


class RetryPolicy(NamedTuple):
    max_attempts: int
    backoff: Sequence[float]  # seconds before each retry; the last repeats


class Attempt(Struct, frozen=True, omit_defaults=True):
    """A failed attempt, in a record's history."""

    number: int
    at: int
    error: str
    trace: str = ""
    note: str = ""  # the reason without any of the job's data, fit for an alert


def history(record: Record) -> list[Attempt]:
    return msgspec.json.decode(record.history or "[]", type=list[Attempt])


def next_state(record: Record, outcome: Outcome, rules: RetryPolicy, now: int) -> Record:
    error = None if outcome.error is None else storable(outcome.error, MAX_ERROR)
    result = outcome.result or record.result
    if outcome.kind == "retry":
        due = now + round(outcome.after * 1000) if outcome.after else record.due
        return replace(record, state="waiting", lease=0, due=due, result=result, error=error or record.error)
    attempts = record.attempts + 1
    record = replace(record, state="done", lease=0, lost=0, attempts=attempts, ended=now, result=result, error=error)
    if outcome.kind == "done":
        return record
    attempt = Attempt(attempts, now, error or "", outcome.trace, storable(outcome.note, MAX_NOTE))
    record = replace(record, history=msgspec.json.encode([*history(record), attempt][-HISTORY:]).decode())
    if outcome.kind == "fail" or attempts >= (record.max_attempts or rules.max_attempts):
        return replace(record, state="failed")
    wait = rules.backoff[min(attempts, len(rules.backoff)) - 1] * random.uniform(1, 1 + JITTER)
    return replace(record, state="waiting", ended=None, due=now + round(wait * 1000))


def is_expired(record: Record, now: int) -> bool:
    return record.expires is not None and now > record.expires


def rescued(record: Record, lease: int, now: int) -> Record:
    """Its lease ran out. A suspect's losses are counted by the worker that starts it, not here."""
    due = now + LAST_TRY_LEASES * lease if record.lost == FAIL_AFTER - 1 else record.due
    return replace(record, state="waiting", lease=0, due=due, lost=record.lost + (record.lost < ISOLATE_AFTER))


def revived(record: Record, now: int) -> Record | None:
    """A manual retry, of a failed job or of one that waits for its next attempt."""
    if is_expired(record, now) or not (record.state == "failed" or (record.state == "waiting" and record.attempts)):
        return None
    return replace(record, state="waiting", due=now, attempts=0, lost=0, ended=None, revived=record.revived + 1)


def cancelled(record: Record, now: int) -> Record | None:
    if record.state not in ("waiting", "failed"):
        return None
    return replace(record, state="cancelled", ended=now)
