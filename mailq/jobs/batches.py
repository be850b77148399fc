"""Batches: named sets of jobs in which each target gets its job once, however often the call is run.

A call is read whole into `StagedJobs`, and then compared with the batch and stored by `Batch.write`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import cast

import msgspec
from msgspec.structs import replace

from mailq.errors import InvalidJob
from mailq.jobs import batch_members, batch_state, transitions
from mailq.jobs.batch_cancel import cancel_returned
from mailq.jobs.batch_members import Member, Status, batch_tag, member_of, member_tags, target_hash
from mailq.jobs.batch_plan import REPLACEABLE, WRITTEN, Plan, make_plan
from mailq.jobs.batch_state import check_batch_name as check_batch_name
from mailq.jobs.enqueue import BATCH_JOBS, NewJob, SpillBuffer, enqueue
from mailq.jobs.lock import Lock
from mailq.jobs.operations import PAGE, edit, pages
from mailq.jobs.options import EnqueueOptions
from mailq.jobs.record import PENDING, Record, new_token
from mailq.jobs.store import Query, Store

PRIORITY = -1  # unless told, so that a batch holds up nothing urgent
HOLD_MS = 3_600_000  # for members that are about to be replaced; they go as they are if the run dies


class StagedJobs:
    """The jobs of one call, checked and held outside the store."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.blobs = SpillBuffer()  # it also holds the pages of records, under their numbers
        self.first_due = 0
        self._pages = 0
        self._targets: dict[str, tuple[str, ...]] = {}

    def read(self, jobs: Iterable[tuple[NewJob, Iterable[str]]], where: EnqueueOptions) -> None:
        """Each job comes with its targets, such as addresses. `where.key` is needed, and is joined with its hash."""
        self.read_placed((job, where, targets) for job, targets in jobs)

    def read_placed(self, jobs: Iterable[tuple[NewJob, EnqueueOptions, Iterable[str]]]) -> None:
        def placed() -> Iterator[tuple[NewJob, EnqueueOptions]]:
            for job, where, targets in jobs:
                self._targets[job.id] = tuple({*map(target_hash, targets)})
                yield job, where

        rest = placed()
        for first in rest:
            enqueue(cast(Store, self), chain([first], islice(rest, BATCH_JOBS - 1)), bulk=True)

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        """In the store's place, for `enqueue`."""
        for hash in {hash for record in records for hash in record.blobs}:
            self.blobs.put(hash, blobs[hash])
        self.blobs.put(str(self._pages), msgspec.msgpack.encode(records))
        self._pages += 1
        self.first_due = min(filter(None, (self.first_due, *(record.due for record in records))), default=0)
        self.members += [Member(one.id, str(one.key).rpartition(":")[2], self._targets.pop(one.id)) for one in records]
        return [record.id for record in records]

    def pages(self) -> Iterator[dict[int, Record]]:
        """The records, by their position in the call."""
        start = 0
        for number in range(self._pages):
            records = msgspec.msgpack.decode(self.blobs[str(number)], type=list[Record])
            yield dict(enumerate(records, start))
            start += len(records)

    def close(self) -> None:
        self.blobs.close()


class Batch:
    def __init__(self, store: Store, name: str, did_some: Callable[[Record], bool]) -> None:
        """`did_some` tells from a job's result whether part of its work is done."""
        self.name, self._store, self._did_some = check_batch_name(name), store, did_some
        self._stored_ids: set[str] = set()

    def exists(self) -> bool:
        return batch_state.batch_info(self._store, self.name) is not None

    def members(self, seen: Callable[[Record, Status], object] = lambda *_: None) -> list[Member]:
        """`seen` is called for each that still has a record."""
        found = {}
        for page in pages(self._store, Query(tag=batch_tag(self.name))):
            for record in page:
                found[record.id] = member = member_of(record, self._status(record))
                seen(record, member.status)
        # Read second, since a job is stored here before its record is deleted.
        stored = {member.id: member for member in batch_members.stored_members(self._store, self.name)}
        self._stored_ids = set(stored)
        adopted = [member.id for member in stored.values() if member.status == "adopted"]
        stored |= {id: replace(stored[id], status="done") for id in adopted}
        for record in self._records(adopted):
            stored[record.id] = member = replace(stored[record.id], status=self._status(record))
            seen(record, member.status)
        return list((stored | found).values())

    def write(
        self,
        jobs: StagedJobs,
        is_repeat: Callable[[Record], bool] = lambda _: False,
        then: Record | None = None,
        at: int | None = None,
    ) -> Plan:
        """Apply the rerun rule, and say what was done. If a job is ambiguous, nothing is.

        A job whose key is held outside the batch is left out if `is_repeat(holder)`, and the holder stands for it.
        `then` is queued when no job of the batch is waiting or running any more.
        `at` becomes the time of its untried jobs. Without it a batch keeps its time, so a rerun sends nothing early.
        """
        with Lock(self._store, batch_tag(self.name)) as lock:
            cancel_returned(self._store, self.name)
            while True:
                plan = self._plan(jobs, at)
                if plan.having("ambiguous"):
                    return plan
                if self._hold(plan.interchangeable):
                    break
            batch_state.begin_writing(self._store, self.name, plan.due or jobs.first_due)
            for page in jobs.pages():
                lock.check()
                self._withdraw(plan, [position for position in page if position in plan.replaces])
                wanted = {
                    position: _no_sooner(one, plan.due)
                    for position, one in page.items()
                    if plan.verdicts[position] in WRITTEN
                }
                for position, holder in self._add(jobs, wanted, is_repeat).items():
                    plan.verdicts[position], plan.left_to[position] = "repeat", holder
            if at and (plan.dropped or plan.having("waiting")):
                plan.moved = self._reschedule(at)
            batch_state.end_cancel(self._store, self.name)
            batch_state.end_writing(self._store, self.name, then, wrote=bool(plan.having(*WRITTEN)))
        return plan

    def dry_run(
        self, jobs: StagedJobs, is_repeat: Callable[[Record], bool] = lambda _: False, at: int | None = None
    ) -> Plan:
        """What `write` would do."""
        plan = self._plan(jobs, at)
        for page in jobs.pages():
            for position, record in page.items():
                holders = plan.verdicts[position] in WRITTEN and self._store.find(Query(key=record.key, limit=1))
                if holders and is_repeat(holders[0]):
                    plan.verdicts[position] = "repeat"
        return plan

    def _plan(self, jobs: StagedJobs, at: int | None) -> Plan:
        now = self._store.now()
        expires_by_id: dict[str, int | None] = {}  # of the members that `at` moves

        def seen(record: Record, _: Status) -> None:
            if at and _moves(record, at, now):
                expires_by_id[record.id] = record.expires

        plan = make_plan(jobs.members, self.members(seen))
        for position in plan.having("waiting"):
            # A job's expiry is fixed, so only a new job can have one that fits the new time.
            if expires_by_id.get(id := plan.left_to[position]):
                plan.verdicts[position], plan.replaces[position] = "updated", id
        info = batch_state.batch_info(self._store, self.name)
        plan.due = at or (info.due if info and info.due > now else None)
        plan.moved = len(expires_by_id.keys() - plan.replaces.values())
        return plan

    def _reschedule(self, due: int) -> int:
        def move(record: Record, now: int) -> Record | None:
            return replace(record, due=due) if _moves(record, due, now) else None

        return len(edit(self._store, Query(tag=batch_tag(self.name), states=["waiting"]), move))

    def _status(self, record: Record) -> Status:
        # After a lost lease, nobody knows how far it got.
        return "partial" if record.state in REPLACEABLE and (record.lost or self._did_some(record)) else record.state

    def _records(self, ids: Sequence[str]) -> Iterator[Record]:
        for start in range(0, len(ids), PAGE):
            yield from self._store.find(Query(ids=ids[start : start + PAGE], limit=PAGE))

    def _hold(self, ids: list[str]) -> bool:
        """Keep workers from all of these, or from none. Once one has started, there is no telling which job it was."""
        due, token = self._store.now() + HOLD_MS, new_token()
        held: list[Record] = []
        for start in range(0, len(ids), PAGE):
            page = [one for one in self._records(ids[start : start + PAGE]) if self._status(one) == "waiting"]
            refused = self._store.update([replace(one, due=max(one.due, due)) for one in page], token, durable=False)
            held += [replace(one, token=token) for one in page if one.id not in refused]
        if len(held) < len(ids):
            self._store.update(held, new_token(), durable=True)
        return len(held) == len(ids)

    def _withdraw(self, plan: Plan, positions: list[int]) -> None:
        """Remove the members that these jobs replace. Where a worker came first, the job is left out instead."""
        if not (ids := [plan.replaces[position] for position in positions]):
            return

        def cancel(record: Record, now: int) -> Record | None:
            return transitions.cancelled(record, now) if self._status(record) == "waiting" else None

        edit(self._store, Query(ids=ids), cancel)
        records = {record.id: record for record in self._records(ids)}
        withdrawn = {id for id, record in records.items() if self._status(record) == "cancelled"}
        for position, id in zip(positions, ids, strict=True):
            if id not in withdrawn and (id in records or plan.verdicts[position] == "updated"):
                plan.verdicts[position] = self._status(records[id]) if id in records else "done"
        if stored := withdrawn & self._stored_ids:
            batch_members.drop_members(self._store, self.name, stored)
        self._store.delete([records[id] for id in withdrawn if records[id].batch == self.name])

    def _add(self, jobs: StagedJobs, page: dict[int, Record], is_repeat: Callable[[Record], bool]) -> dict[int, str]:
        """Returns, by position, the id of the job that each repeat repeats."""

        def add(records: dict[int, Record]) -> dict[int, str]:
            ids = self._store.add(list(records.values()), jobs.blobs) if records else []
            return {at: id for (at, record), id in zip(records.items(), ids, strict=True) if id != record.id}

        page = {at: replace(one, tags=one.tags + member_tags(self.name, jobs.members[at])) for at, one in page.items()}
        taken = add(page)
        holders = list(self._records(list(taken.values())))
        own = {holder.id for holder in holders if holder.batch == self.name}
        outside = {holder.id for holder in holders if is_repeat(holder)} - own
        adopted = [replace(jobs.members[at], id=id, status="adopted") for at, id in taken.items() if id in outside]
        batch_members.store_members(self._store, self.name, adopted)
        again = {
            at: replace(page[at], key=f"{batch_tag(self.name)}:{jobs.members[at].content}")
            for at, id in taken.items()
            if id not in own and id not in outside
        }
        return {at: id for at, id in taken.items() if at not in again} | add(again)


def _moves(record: Record, due: int, now: int) -> bool:
    return transitions.is_untried(record) and max(record.due, now) != max(due, now)


def _no_sooner(record: Record, due: int | None) -> Record:
    if not due or due <= record.due:
        return record
    return replace(record, due=due, expires=record.expires and record.expires + due - record.due)


def delete_batch(store: Store, name: str) -> int:
    """Delete its records, and who was in it. Returns how many records."""
    batch_state.require_batch(store, name)
    with Lock(store, batch_tag(name)):
        if not store.batch_counts(name).keys().isdisjoint(PENDING):
            raise InvalidJob(f"the batch {name} has jobs that are waiting or running; cancel it, or let it finish")
        ended = Query(tag=batch_tag(name), states=["done", "failed", "cancelled"])
        count = sum(map(store.delete, pages(store, ended)))
        batch_members.drop_all_members(store, name)
        batch_state.forget_batch(store, name)
    return count
