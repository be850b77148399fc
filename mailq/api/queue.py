"""`Queue`: push jobs, run them here, and look them up."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from mailq.admin.actions import Selection
from mailq.api.offload import off_loop
from mailq.api.search import find_jobs
from mailq.errors import InvalidJob
from mailq.jobs import pauses
from mailq.jobs.data import dump_data
from mailq.jobs.definition import Job, JobOptions, check_name, find_by_class, register_handler
from mailq.jobs.enqueue import NewJob, enqueue
from mailq.jobs.hooks import ALERTS_QUEUE, Hook, hooks
from mailq.jobs.info import JobInfo, describe
from mailq.jobs.objects import dump_object
from mailq.jobs.options import Duration, EnqueueOptions, Options, check_options, check_queue_name
from mailq.jobs.record import PENDING, State, new_id, storable
from mailq.jobs.store import Query
from mailq.runtime.app import current, transaction
from mailq.strings import plain

if TYPE_CHECKING:
    from mailq.worker.worker import Mode

H = TypeVar("H", bound=Hook)


class JobQueue:
    """The job queue. `Queue` itself covers every queue; `Queue.get(name)` gives one of them."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def __repr__(self) -> str:
        return "Queue" if self.name is None else f"Queue.get({self.name!r})"

    def get(self, name: str) -> JobQueue:
        return JobQueue(check_queue_name(name))

    def register(self, kind: type, handler: object, **options: Unpack[JobOptions]) -> None:
        """Have `handler`, a callable or an object with `handle(job)`, run the instances of a dataclass."""
        register_handler(kind, handler, {"queue": self.name or "default", **options})

    def on_failure(self, hook: H) -> H:
        """Have a worker call `hook(failure)` for each job that fails, and when sending stays paused. A decorator."""
        if not callable(hook):
            raise InvalidJob(f"on_failure takes a function, not a {type(hook).__name__}")
        if self.name is not None:
            raise InvalidJob("hooks hear of every queue: use Queue.on_failure, and look at failure.job.queue")
        if hook not in hooks:
            hooks.append(hook)
        return hook

    def push(
        self,
        job: object,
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
        """Add a `Job` class with its data, or a dataclass instance. Returns its id once it is on disk."""
        options = Options(delay=delay, at=at, priority=priority, max_attempts=max_attempts, key=key, expires=expires)
        return self._add([(job, data)], {**options, "queue": queue, "connection": connection}, bulk=False)[0]

    def push_many(
        self, jobs: type[Job] | Iterable[object], rows: Iterable[Any] | None = None, **options: Unpack[Options]
    ) -> list[str]:
        """Add dataclass instances, or one `Job` class for each of `rows`: all of them, or none if one is bad."""
        items = rows if isinstance(jobs, type) else jobs if rows is None else None
        if not isinstance(items, Iterable) or isinstance(items, (str, bytes, Mapping)):
            raise InvalidJob("push_many takes a Job class and an iterable of data, or an iterable of dataclasses")
        pairs = ((jobs, item) if isinstance(jobs, type) else (item, None) for item in items)
        return self._add(pairs, options, bulk=True)

    async def apush(
        self,
        job: object,
        data: Any = None,
        delay: Duration = 0,
        priority: int | None = None,
        max_attempts: int | None = None,
        **options: Any,
    ) -> str:
        return await off_loop(self.push, job, data, delay, priority, max_attempts, **options)

    async def apush_many(
        self, jobs: type[Job] | Iterable[object], rows: Iterable[Any] | None = None, **options: Unpack[Options]
    ) -> list[str]:
        return await off_loop(self.push_many, jobs, rows, **options)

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

    def jobs(
        self,
        state: State | None = None,
        *,
        queue: str | None = None,
        name: str | None = None,
        recipient: str | None = None,
        key: str | None = None,
        since: datetime | Duration | None = None,
        limit: int = 100,
    ) -> list[JobInfo]:
        """The newest jobs that match every filter. `since` is when they were made: a moment, or how long ago."""
        store, queue = current().store, queue or self.name
        return find_jobs(
            store, state=state, queue=queue, name=name, recipient=recipient, key=key, since=since, limit=limit
        )

    def retry(self, job_id: str) -> bool:
        """Make a failed job due again, with its count of attempts at zero. False if there is no such job."""
        return bool(Selection(current().store, self._by_id(job_id)).retry())

    def cancel(self, job_id: str) -> bool:
        """Cancel a job that is waiting or has failed. False if there is no such job."""
        return bool(Selection(current().store, self._by_id(job_id)).cancel())

    def delete(self, job_id: str) -> bool:
        """Remove every trace of a job that is not running. False if there is no such job."""
        return bool(Selection(current().store, self._by_id(job_id)).delete())

    def pause(self) -> None:
        """Have every worker start no more of these jobs until `resume`."""
        pauses.pause(current().store, self.name or pauses.ALL)

    def resume(self) -> None:
        pauses.resume(current().store, self.name or pauses.ALL)

    def _by_id(self, job_id: str) -> Query:
        return Query(ids=[storable(str(plain(job_id)), 64)], queue=self.name)

    def _count(self, *states: State) -> int:
        counts = current().store.counts(states).items()
        return sum(
            count for (queue, _), count in counts if (queue == self.name if self.name else queue != ALERTS_QUEUE)
        )

    def _add(self, jobs: Iterable[tuple[Any, Any]], options: Options, bulk: bool) -> list[str]:
        app = current()
        now = app.store.now()
        kinds: dict[type, tuple[str, EnqueueOptions]] = {}

        def new_jobs() -> Iterator[tuple[NewJob, EnqueueOptions]]:
            for job, data in jobs:
                kind, payload = _dump(job, data)
                if kind not in kinds:
                    name, queue, priority = _defaults(kind)
                    kinds[kind] = name, check_options(options, now, self.name or queue, priority)
                name, where = kinds[kind]
                yield NewJob(new_id(), name, payload), where

        return enqueue(app.store, new_jobs(), bulk=bulk, connection=transaction(app, options.get("connection")))

    def _work(self, mode: Mode) -> int:
        from mailq.runtime.worker import build_worker
        from mailq.worker.inline import work_inline

        app, queues = current(), None if self.name is None else {self.name: None}
        return work_inline(lambda pool: build_worker(app, pool, concurrency=1, queues=queues)[0], mode)


def _dump(job: Any, data: Any) -> tuple[type, bytes]:
    if isinstance(job, type) and issubclass(job, Job) and job.handle is not Job.handle:
        return job, dump_data({} if data is None else data)
    if isinstance(job, (type, Job)) or not dataclasses.is_dataclass(job):
        what = f"the class {job.__name__}" if isinstance(job, type) else f"a {type(job).__name__} object"
        raise InvalidJob(
            f"{what} is not a job: pass a subclass of Job that has handle(), or an instance of a dataclass"
        )
    if data is not None:
        raise InvalidJob(f"a {type(job).__name__} is its own data; give the options by name, as in delay=60")
    return type(job), dump_object(job)


def _defaults(kind: type) -> tuple[str, str, int]:
    """Name, queue and priority."""
    known = kind if issubclass(kind, Job) else find_by_class(kind)
    return (
        (plain(known.name), plain(known.queue), known.priority)
        if known
        else (check_name(kind, kind.__name__), "default", 0)
    )


Queue = JobQueue()
