"""What `Queue.on_failure` registers, and what those hooks are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mailq.jobs.info import JobInfo

ALERTS_QUEUE = "mailq.alerts"  # its jobs are mailq's own, and no part of the user's totals


@dataclass(frozen=True, slots=True)
class Failure:
    """Either a job that failed for good, or a relay on which sending has been paused for a while."""

    summary: str  # one line, with none of the job's data
    job: JobInfo | None = None
    relay: str | None = None


Hook = Callable[[Failure], object]

hooks: list[Hook] = []
