"""Tells a producer, which must not trust a forgetful server, from a worker, which must still empty it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from mailq.jobs.record import Record

# Names the store while a worker runs on it. In the environment, it reaches the jobs in the worker's child processes.
_WORKING_ON = "_MAILQ_WORKING_ON"


class Role:
    """What this process is to one store."""

    def __init__(self, where: str) -> None:
        self._where, self._working = where, False
        self._times: list[float] = [math.inf]  # has the earliest that it has seen; threads may add at once

    def saw_time(self, now: int) -> int:
        if now < self._times[-1]:
            self._times.append(now)
        return now

    def start_working(self) -> None:
        if os.environ.get(_WORKING_ON) != self._where:
            os.environ[_WORKING_ON], self._working = self._where, True

    def stop_working(self) -> None:
        if self._working:
            os.environ[_WORKING_ON], self._working = "", False

    def is_producing(self, records: Sequence[Record]) -> bool:
        """A job that has ended, or was not made by this process, is not new: `forget` is putting it back."""
        if os.environ.get(_WORKING_ON) == self._where:
            return False
        since = min(self._times)
        return not records or any(one.state == "waiting" and one.created >= since for one in records)
