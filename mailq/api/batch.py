"""Batches, as `queue_many`, `push_many` and `Queue.batch` offer them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace

from mailq.errors import InvalidJob
from mailq.jobs import batch_state
from mailq.jobs.batch_members import batch_tag
from mailq.jobs.batch_plan import WRITTEN, Plan
from mailq.jobs.batches import Batch, StagedJobs, delete_batch
from mailq.jobs.enqueue import INLINE_PAYLOAD, NewJob, place
from mailq.jobs.options import EnqueueOptions, Options, check_options
from mailq.jobs.record import Record, State
from mailq.runtime.app import App, current, transaction


class JobBatch:
    """A named set of jobs or mails. Each method raises `InvalidJob` if there is no such batch."""

    def __init__(self, name: str) -> None:
        self.name = batch_state.check_batch_name(name)

    def __repr__(self) -> str:
        return f"Queue.batch({self.name!r})"

    def counts(self) -> dict[State, int]:
        """How many of its jobs are in each state."""
        return batch_state.batch_counts(current().store, self.name)

    def pause(self) -> None:
        """Have every worker start no more of its jobs until `resume`."""
        batch_state.pause_batch(current().store, self.name)

    def resume(self) -> None:
        batch_state.resume_batch(current().store, self.name)

    def cancel(self) -> int:
        """Cancel its waiting jobs, and return how many. Running ones get no further try. A rerun queues them anew."""
        from mailq.admin.batches import act  # it knows of mail, which a producer of other jobs need not load

        return act(current().store, self.name, "cancel")

    def delete(self) -> int:
        """Delete its records, and forget who was in it. None of its jobs may be waiting or running."""
        return delete_batch(current().store, self.name)


class BatchResult(list[str]):
    """An id for each item of the call: that of its new job, or of the job in the batch that stands for it."""

    queued: int = 0  # new to the batch
    updated: int = 0  # were waiting, and now have the new content
    requeued: int = 0  # had been cancelled
    skipped: int = 0  # done, failed, running, partly done, or waiting with the same content
    dropped: list[str]  # the ids of waiting jobs that the call no longer has. They still run


def enqueue_batch(
    app: App,
    name: str,
    jobs: Iterable[tuple[NewJob, EnqueueOptions, Iterable[str]]],
    options: Options,
    then: tuple[NewJob, EnqueueOptions] | None = None,
    did_some: Callable[[Record], bool] = lambda _: False,
) -> BatchResult:
    """Each job comes with its targets, such as addresses. `did_some` tells whether part of a job's work is done."""
    batch = Batch(app.store, name, did_some)
    if options.get("connection") is not None:
        raise InvalidJob(
            "a batch can't be written in your transaction; leave connection= out, and call after the commit"
        )
    if transaction(app, None) is not None:  # it would outlast a rollback, and on SQLite wait for the caller's own lock
        raise InvalidJob(
            "a batch can't be written inside atomic(); make the call after the commit,"
            " as in transaction.on_commit(lambda: ...)"
        )
    if options.get("key_until"):
        raise InvalidJob("a batch needs its jobs' keys to tell repeats, so it takes no key_until")
    due = check_options(options, app.store.now()).due if options.get("at") else None
    callback = then and place(*then, bulk=False)[0]
    if callback and callback.blobs:
        raise InvalidJob(f"the data of then= is over {INLINE_PAYLOAD >> 10} KB; pass a reference instead")
    with closing(StagedJobs()) as staged:
        key = batch_tag(batch.name)
        staged.read_placed((job, at if at.key else replace(at, key=key), targets) for job, at, targets in jobs)
        plan = batch.write(staged, lambda holder: bool(options.get("key")) and not holder.batch, callback, due)
    if ambiguous := plan.having("ambiguous"):
        raise InvalidJob(
            f"nothing was queued, since someone could get a mail twice, or miss one. The items {ambiguous[:20]},"
            " counting from 0, have changed, and their addresses have several mails in this batch."
            " Take those items out, or restore their content"
        )
    return _result(plan, staged)


def _result(plan: Plan, staged: StagedJobs) -> BatchResult:
    result, counts = BatchResult(), Counter(plan.verdicts)
    by_content: dict[str, str] = {}  # an item that the call has twice is one job
    for position, (job, verdict) in enumerate(zip(staged.members, plan.verdicts, strict=True)):
        job_id = job.id if verdict in WRITTEN else plan.left_to.get(position, "")
        result.append(by_content.setdefault(job.content, job_id))
    result.queued, result.updated, result.requeued = counts["new"], counts["updated"], counts["requeued"]
    result.skipped = len(result) - result.queued - result.updated - result.requeued
    result.dropped = plan.dropped
    return result
