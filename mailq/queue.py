"""`Queue`: push jobs, run them here, and look them up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from mailq.app import current, transaction
from mailq.errors import InvalidJob
from mailq.jobs import policy
from mailq.jobs.data import dump_data
from mailq.jobs.definition import Job
from mailq.jobs.info import JobInfo, describe
from mailq.jobs.intake import Draft, enqueue
from mailq.jobs.operations import edit
from mailq.jobs.options import Duration, Options, Placement, check_queue_name, place
from mailq.jobs.record import PENDING, State, new_id, storable
from mailq.jobs.store import Query

if TYPE_CHECKING:
    from mailq.worker.core import Mode


class JobQueue:
    """`Queue` itself covers every queue; `Queue.get(name)` gives one of them."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def __repr__(self) -> str:
        return "Queue" if self.name is None else f"Queue.get({self.name!r})"

    def get(self, name: str) -> JobQueue:
        return JobQueue(check_queue_name(name))

    def push(
        self,
        job: type[Job],
        data: Any = None,
        delay: Duration = 0,
        priority: int | None = None,
        max_attempts: int | None = None,
        *,
        at: datetime | None = None,
        queue: str | None = None,
        key: str | None = None,
        expires: Duration | None = None,
        connection: Any = None,
    ) -> str:
        """Add a job and return its id. It is on disk when this returns."""
        options = Options(delay=delay, at=at, priority=priority, max_attempts=max_attempts, key=key, expires=expires)
        return self._add(job, [data], {**options, "queue": queue, "connection": connection}, bulk=False)[0]

    def work(self) -> bool:
        """Run the next due job here. True if there was one."""
        return self._work("once") > 0

    def work_all(self) -> int:
        """Run jobs here until none can be claimed. Returns how many ran."""
        return self._work("drain")

    def pending_count(self) -> int:
        """Jobs that are waiting or running."""
        return self._count(*PENDING)

    def failed_count(self) -> int:
        return self._count("failed")

    def job(self, job_id: str) -> JobInfo | None:
        return next(map(describe, current().store.find(self._by_id(job_id))), None)

    def retry(self, job_id: str) -> bool:
        """Make a failed job due again, with its count of attempts at zero. False if there is no such job."""
        return bool(edit(current().store, self._by_id(job_id), policy.revived))

    def cancel(self, job_id: str) -> bool:
        """Cancel a job that is waiting or has failed. False if there is no such job."""
        return bool(edit(current().store, self._by_id(job_id), policy.cancelled))

    def _by_id(self, job_id: str) -> Query:
        return Query(ids=[storable(str(job_id), 64)], queue=self.name)

    def _count(self, *states: State) -> int:
        return sum(count for (queue, _), count in current().store.counts(states).items() if self.name in (None, queue))

    def _add(self, job: type[Job], rows: Iterable[Any], options: Options, bulk: bool) -> list[str]:
        if not (isinstance(job, type) and issubclass(job, Job)) or job.handle is Job.handle:
            raise InvalidJob(f"{job!r:.80} is not a job: pass a subclass of Job that has a handle method")
        app = current()
        placement = place(options, app.store.now(), self.name or job.queue, job.priority)

        def drafts() -> Iterator[tuple[Draft, Placement]]:
            for data in rows:
                yield Draft(new_id(), job.name, dump_data({} if data is None else data)), placement

        return enqueue(app.store, drafts(), bulk=bulk, connection=transaction(app, options.get("connection")))

    def _work(self, mode: Mode) -> int:
        from mailq.assembly import build_worker
        from mailq.worker.here import work_here

        app, queues = current(), None if self.name is None else {self.name: None}
        return work_here(lambda pool: build_worker(app, pool, concurrency=1, queues=queues)[0], mode)


Queue = JobQueue()
