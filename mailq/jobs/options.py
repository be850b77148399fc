"""The options of `push` and `queue`, checked."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict

from mailq.errors import InvalidJob
from mailq.jobs.store import HIGHEST_PRIORITY, LOWEST_PRIORITY
from mailq.strings import plain

Duration = float | timedelta

MAX_KEY = 200
MAX_ATTEMPTS = 10_000
_CENTURY_S = 100 * 366 * 86400
_QUEUE_NAME = re.compile(r"\w[\w.-]{0,63}")


class Options(TypedDict, total=False):
    delay: Duration | None
    at: datetime | None
    priority: int | None
    max_attempts: int | None
    queue: str | None
    key: str | None
    key_until: Literal["started", "ended"] | None
    expires: Duration | None
    connection: Any


@dataclass(slots=True)
class EnqueueOptions:
    """Where and when the jobs of one call go."""

    queue: str
    priority: int
    max_attempts: int | None
    key: str | None
    created: int
    due: int
    expires: int | None
    key_until: str | None = None


def check_options(options: Options, now: int, queue: str = "default", priority: int = 0) -> EnqueueOptions:
    """`queue` and `priority` are the job's own, for when the options name none."""
    where = EnqueueOptions(queue, priority, None, None, now, now, None)
    if not options:
        return where
    if unknown := options.keys() - Options.__annotations__.keys():
        raise InvalidJob(f"{min(unknown)} is not an option; there are {', '.join(Options.__annotations__)}")
    if (name := options.get("queue")) is not None:
        where.queue = check_queue_name(name)
    if (number := options.get("priority")) is not None:
        where.priority = check_priority(number)
    if (number := options.get("max_attempts")) is not None:
        where.max_attempts = check_max_attempts(number)
    if (key := plain(options.get("key"))) is not None:
        if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY or not key.isprintable():
            raise InvalidJob(f"key must be a string of 1 to {MAX_KEY} printable characters")
        where.key = key
    if (until := options.get("key_until")) is not None:
        if until not in ("started", "ended") or not key:
            raise InvalidJob('key_until must be "started" or "ended", and needs a key')
        where.key_until = plain(until)
    if (delay := options.get("delay")) is not None:
        where.due += round(seconds("delay", delay) * 1000)
    if (at := options.get("at")) is not None:
        if delay:
            raise InvalidJob("give delay or at, not both")
        if not isinstance(at, datetime) or at.utcoffset() is None:
            raise InvalidJob("at must be a datetime with a time zone, such as datetime.now(UTC)")
        where.due = round(at.timestamp() * 1000)
        if not 0 <= where.due <= now + _CENTURY_S * 1000:
            raise InvalidJob(f"at must lie between 1970 and a century from now, not in the year {at.year}")
    if (expires := options.get("expires")) is not None:
        if not (lifetime := seconds("expires", expires)):
            raise InvalidJob("expires must be more than zero seconds; leave it out for no limit")
        where.expires = where.due + round(lifetime * 1000)
    return where


def seconds(what: str, value: Duration) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, (int, float)) or not 0 <= number <= _CENTURY_S:
        raise InvalidJob(f"{what} must be seconds or a timedelta, from zero to a century, not {value!r:.60}")
    return number


def check_queue_name(name: str) -> str:
    name = plain(name)
    if not isinstance(name, str) or not _QUEUE_NAME.fullmatch(name):
        raise InvalidJob(f"{name!r:.80} is not a queue name: use 1 to 64 letters, digits, '_', '.' and '-'")
    return name


def check_priority(priority: int) -> int:
    return whole_number("priority", priority, LOWEST_PRIORITY, HIGHEST_PRIORITY)


def check_max_attempts(attempts: int) -> int:
    return whole_number("max_attempts", attempts, 1, MAX_ATTEMPTS)


def whole_number(what: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InvalidJob(f"{what} must be a whole number from {low:,} to {high:,}, not {value!r:.60}")
    return int(value)
