"""Waiting for a job's result."""

from __future__ import annotations

import math
import time
from typing import Any

from mailq.jobs.definition import find_by_name
from mailq.jobs.info import JobFailed, describe
from mailq.jobs.objects import load_result
from mailq.jobs.options import Duration, seconds
from mailq.jobs.record import PENDING, Record
from mailq.jobs.store import Query
from mailq.runtime.app import current

MIN_PAUSE_S = 0.005
MAX_PAUSE_S = 0.25


class ResultWait:
    """One caller's wait. The caller does the sleeping, so that it serves both `result` and `aresult`."""

    def __init__(self, query: Query, timeout: Duration | None) -> None:
        self._query, self._started = query, time.monotonic()
        self._timeout_s = math.inf if timeout is None else seconds("timeout", timeout)
        self.result: Any = None

    def poll(self) -> float:
        """Look at the job. Returns the seconds to sleep before the next look, or zero once `result` is set."""
        record = next(iter(current().store.find(self._query)), None)
        if not record:
            raise JobFailed(
                f"there is no job {''.join(self._query.ids or ())!r}: it was deleted or pruned,"
                " or the transaction that queued it has not committed",
                None,
            )
        if record.state not in PENDING:
            self.result = _result_of(record)
            return 0
        waited_s = time.monotonic() - self._started
        if waited_s >= self._timeout_s:
            raise TimeoutError(f"{record.name} {record.id} is still {record.state} after {self._timeout_s:g} s")
        return min(max(waited_s / 10, MIN_PAUSE_S), MAX_PAUSE_S, self._timeout_s - waited_s)


def _result_of(record: Record) -> Any:
    job = f"{record.name} {record.id}"
    if record.state == "cancelled":
        raise JobFailed(f"{job} was cancelled", describe(record))
    if record.state == "failed":
        raise JobFailed(f"{job} failed: {record.error}", describe(record))
    if record.error and not record.result:
        raise JobFailed(f"{job} is done, but {record.error}", describe(record))
    definition = find_by_name(record.name)
    return load_result(record.result, definition.result_type() if definition else Any)
