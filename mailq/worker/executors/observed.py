"""Shows the runs of an executor that has no handlers to the `around` hooks, which can't change how they end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, cast

from mailq.jobs.definition import Call
from mailq.jobs.executor import Executor, RunningJob
from mailq.jobs.hooks import Observing, around_hooks, running
from mailq.jobs.outcome import Outcome


def observed(executor: Executor, failure: Callable[[Outcome], Exception]) -> Executor:
    """`failure` makes the exception that the hooks see for an attempt which failed."""
    return cast(Executor, _Observed(executor, failure))


class _Observed:
    def __init__(self, executor: Executor, failure: Callable[[Outcome], Exception]) -> None:
        self._executor, self._failure = executor, failure

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._executor, name))  # so that it is looked up only once
        return found

    def run(self, job: RunningJob, payload: bytes) -> Awaitable[Outcome]:
        return self._run_in_hooks(job, payload) if around_hooks else self._executor.run(job, payload)

    async def _run_in_hooks(self, job: RunningJob, payload: bytes) -> Outcome:
        running.set(call := Call.of(job.record, b""))
        outcome = None
        try:
            with Observing(call):
                outcome = await self._executor.run(job, payload)
                if outcome.kind in ("error", "fail"):
                    raise self._failure(outcome)
        except Exception:
            if outcome is None:
                raise
        return outcome
