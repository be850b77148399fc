"""A template's recent runs. They decide which batch a merge belongs to, and stop one that would mail people twice."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Sequence

from msgspec import Struct

from mailq.api.queueing import may_have_arrived
from mailq.errors import InvalidMail
from mailq.jobs.batch_members import Member, Status
from mailq.jobs.batch_plan import Plan, make_plan
from mailq.jobs.batches import Batch
from mailq.jobs.lock import Lock
from mailq.jobs.record import Record
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store
from mailq.words import counted

DAY_MS = 86_400_000
MOST_RUNS = 10


class Run(Struct, frozen=True):
    batch: str
    digest: str  # of all its mails
    at: int
    finished: bool = False  # every mail was written


_runs = SharedValue("merge-runs:", list[Run])  # newest first


def mail_batch(store: Store, name: str) -> Batch:
    return Batch(store, name, may_have_arrived)


def new_name(template: str) -> str:
    stem = re.sub(r"\W+", "-", os.path.basename(template)).strip("-")[:40] or "merge"
    return f"{stem}-{time.strftime('%Y%m%d')}-{os.urandom(3).hex()}"


class History:
    def __init__(self, store: Store, template: str, mails: Sequence[Member]) -> None:
        self._store, self._template, self._mails = store, template, mails
        self._key = hashlib.sha256(os.fsencode(template)).hexdigest()[:32]
        self._digest = f"{sum({int(mail.content, 16) for mail in mails}):x}"  # the same in any order
        self._before: list[Run] = []
        self._others: list[Run] = []  # those that are still worth comparing with

    def lock(self) -> Lock:
        return Lock(self._store, f"merge:{self._key}")

    def choose(self, name: str | None, again: bool) -> str:
        """The batch for this run. Raises if it would start a second one for the people of an unfinished run."""
        self._before = runs = _runs.get(self._store, self._key) or []
        if name and mail_batch(self._store, name).exists():
            if again:
                raise InvalidMail(f"the batch {name} exists, and mails nobody twice; give --again a new --batch name")
            self._others = runs
            return name
        for run in [] if again else runs:
            plan, untried, on_record = self._compare(run)
            unfinished = untried or (not run.finished and run.at > self._store.now() - DAY_MS)
            same = run.digest == self._digest
            adds_to_it = not plan.changed and len(plan.having("new", "duplicate")) < len(self._mails)
            if not name and (on_record or not run.finished) and (same or adds_to_it):
                name = run.batch
            elif unfinished and plan.changed:
                raise _unfinished(run, untried, len(plan.changed))
            if unfinished:
                self._others.append(run)  # so that a trial with another file does not hide it
        return name or new_name(self._template)

    def begin(self, name: str) -> None:
        self._note(name, finished=False)

    def end(self, name: str, written: bool) -> None:
        if written:
            self._note(name, finished=True)
        else:
            _runs.set(self._store, self._before or None, self._key)

    def _note(self, name: str, finished: bool) -> None:
        others = [run for run in self._others if run.batch != name]
        runs = [Run(name, self._digest, self._store.now(), finished), *others]
        _runs.set(self._store, runs[:MOST_RUNS], self._key)

    def _compare(self, run: Run) -> tuple[Plan, int, bool]:
        """With how many of its mails are untried, and whether it has any that pruning has yet to take."""
        untried, on_record, yesterday = 0, False, self._store.now() - DAY_MS

        def seen(record: Record, status: Status) -> None:
            nonlocal untried, on_record
            on_record |= status != "failed"
            recent = status == "waiting" or (status == "cancelled" and (record.ended or 0) > yesterday)
            untried += recent and not record.attempts

        plan = make_plan(self._mails, mail_batch(self._store, run.batch).members(seen))
        return plan, untried, on_record


def _unfinished(run: Run, untried: int, changed: int) -> InvalidMail:
    state = f"has {counted(untried, 'untried mail')}" if untried else "was interrupted"
    return InvalidMail(
        f"nothing was queued: an earlier run of this template {state}, and this one changes"
        f" {counted(changed, 'mail')} to the same people.\n"
        f"To finish that run with the new content, and mail nobody twice, pass --batch {run.batch}\n"
        "To send all of this as well, pass --again"
    )
