"""The log's line for each job."""

from __future__ import annotations

import logging
import time
from functools import cache
from typing import Any

from mailq.jobs.outcome import Outcome
from mailq.jobs.record import Record

log = logging.getLogger("mailq")


def note_ending(record: Record, outcome: Outcome, seconds: float, now: int) -> None:
    """The log record also has `job`, the same facts as a dictionary."""
    level, event, what = logging.INFO, "done", "done"
    if record.state == "failed":
        level, event, what = logging.ERROR, "failed", "failed"
    elif outcome.kind == "error":
        level, event = logging.WARNING, "attempt_failed"
        what = f"attempt {record.attempts} failed, next in {(record.due - now) / 1000:.0f} s"
    elif outcome.kind == "retry":
        event, what = "put_off", "put off"
    if not log.isEnabledFor(level):
        return
    id, name, queue, ms = record.id, record.name, record.queue, round(seconds * 1000)
    text = f"{name} {id} [{queue}] {what} ({ms} ms)"
    # Copied from a blank one: making a log record in the usual way costs more than a quick job does.
    line = logging.LogRecord.__new__(logging.LogRecord)
    line.__dict__ = facts = _blank(level).copy()
    line.created = created = time.time()
    line.msecs = created % 1 * 1000
    line.msg = f"{text}: {outcome.note}" if outcome.note else text
    facts["job"] = {"event": event, "id": id, "name": name, "queue": queue, "attempts": record.attempts, "ms": ms}
    log.handle(line)


@cache
def _blank(level: int) -> dict[str, Any]:
    return vars(logging.LogRecord(log.name, level, __file__, 0, "", (), None, note_ending.__name__))
