"""The store's operations, on files."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mailq.errors import InvalidJob
from mailq.jobs.record import CHANGEABLE, PENDING, STATES, Record, State, new_token
from mailq.jobs.store import HIGHEST_PRIORITY, LAST, LOWEST_PRIORITY, Head, Query, claim_lane
from mailq.stores.files.documents import batch_prefix, dump_job, is_id, job_file, rank, stamp, unstamp
from mailq.stores.files.folder import Folder
from mailq.stores.files.job_files import Change, JobFiles
from mailq.stores.files.search import STEP, Search
from mailq.stores.files.sweep import sweep
from mailq.stores.files.values import Values
from mailq.stores.matching import WithoutTransactions, pick, refuse_connection
from mailq.stores.notifier import Notifier

SWEEP_INTERVAL_S = 60


class FileStore(WithoutTransactions):
    has_write_lock = True

    def __init__(self, folder: Folder) -> None:
        self._folder, self._files = folder, JobFiles(folder)
        self._search = Search(folder, self._files)
        self._locked, self._index = self._files.locked, self._files.index
        self._notifier = Notifier(Path(folder.path, "wake"), folder.mode)
        self._sweep_at = 0.0
        self._values = values = Values(folder, self._files, self._search)
        self.get, self.scan, self.swap = values.get, values.scan, values.swap
        self.wait, self.wake, self.close = self._notifier.wait, self._notifier.wake, self._notifier.close

    @property
    def where(self) -> str:
        return f"file://{self._folder.path}"

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def _add(
        self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object, cancelled: Record | None = None
    ) -> list[str]:
        refuse_connection(connection, "a folder of files")
        if not all(is_id(name) for record in records for name in (record.id, *record.blobs)):
            raise InvalidJob("a job's id and its blobs' hashes must be letters and digits")
        records = [one if one.keeps_content else replace(one, payload=None) for one in records]

        def work(staged: list[str]) -> list[str]:
            ids, changes, holders = [], {}, dict[str | None, Record]()
            old = cancelled and self._files.job(cancelled.id, "failed")
            if cancelled and (not old or old.token != cancelled.token):
                return []
            for record, file in zip(records, staged, strict=True):
                holder = self._files.job(record.id)
                if not holder and record.key is not None:
                    holder = holders.get(record.key) or self._files.holder(record.key)
                if not holder or (old and holder.id == old.id):
                    holder = holders[record.key] = record
                    changes[record.id] = Change(None, record, file)
                ids.append(holder.id)
                self._folder.rely_on(job_file(holder.state, holder.id))
            for hash in {hash for _, new, _ in changes.values() if new and new.keeps_content for hash in new.blobs}:
                self._folder.rely_on(f"blobs/{hash}")
                if not self._folder.exists(f"blobs/{hash}"):
                    self._folder.write(f"blobs/{hash}", blobs[hash])
                    self._folder.sync()  # before any job that lists it
            self._files.apply(list(changes.values()))
            self._folder.sync()
            if old and cancelled:  # last: after a crash both have the key, and the newer one counts
                self._change([(old, _updated(old, cancelled, new_token()))], durable=True)
            return ids

        # Writing the files is the slow part, and is done before the lock is taken.
        with self._folder.opened(), self._folder.staged(map(dump_job, records)) as staged:
            ids = self._locked(partial(work, staged))
        self._notifier.notify()
        return ids

    def claim(
        self, queue: str, lane: str, limit: int, lease_ms: int, min_priority: int = LOWEST_PRIORITY, batch: str = ""
    ) -> list[Record]:
        def work() -> list[Record]:
            now, token = self.now(), new_token()
            low = f"due\n{queue}\n{claim_lane(lane, batch)}\n"
            high = f"{low}{rank(min_priority)}\n{LAST}"
            due: list[Record] = []
            while len(due) < limit and (entries := self._index.some(low, high, limit=limit - len(due))):
                group = entries[0].rsplit("\n", 2)[0]
                ready = [one for one in entries if one.startswith(group) and unstamp(one.split("\n")[4]) <= now]
                due += self._files.jobs(ready)
                low = ready[-1] + "\0" if ready else f"{group}\n{LAST}"
            pairs = [(old, replace(old, state="running", lease=now + lease_ms, token=token)) for old in due]
            self._change(pairs, durable=False)
            return [new for _, new in pairs]

        return self._locked(work)

    def update(self, records: Sequence[Record], token: str, *, durable: bool) -> set[str]:
        def work() -> set[str]:
            refused, changes = set(), {}
            for record in records:
                old = self._files.job(record.id, "running")
                if old and old.token == record.token:
                    changes[old.id] = old, _updated(old, record, token)
                elif not old or old.token != token:
                    refused.add(record.id)
            self._change(list(changes.values()), durable=durable)
            return refused

        refused = self._locked(work)
        if any(one.state == "waiting" for one in records):
            self._notifier.notify()
        return refused

    def delete(self, records: Sequence[Record]) -> int:
        def work() -> int:
            stored = ((self._files.job(one.id, one.state), one.token) for one in records)
            changes = {old.id: Change(old, None) for old, token in stored if old and old.token == token}
            self._files.apply(list(changes.values()))
            self._folder.sync()
            return len(changes)

        return self._locked(work)

    def find(self, query: Query) -> list[Record]:
        with self._folder.opened():
            return pick(query, self._search.candidates(query))

    def counts(
        self, states: Sequence[State] = STATES, ended: tuple[int, int] | None = None
    ) -> dict[tuple[str, State], int]:
        with self._folder.opened():
            if ended:
                return {group: n for group, n in self._search.count_ended(*ended).items() if group[1] in states}
            return self._search.count(states)

    def batch_counts(self, batch: str) -> dict[State, int]:
        def work() -> dict[State, int]:
            counts = {state: self._index.count(batch_prefix(batch, state)) for state in STATES}
            running = (self._files.identify("running", name) for name in list(self._folder.names("running")))
            counts["running"] = sum(one.state == "running" and one.batch == batch for one in running if one)
            return {state: jobs for state, jobs in counts.items() if jobs}

        return self._locked(work)

    def lanes(self) -> list[Head]:
        def work() -> list[Head]:
            heads, low = [], "due\n"
            while entries := self._index.some(low, f"due\n{LAST}", limit=20):
                _, queue, lane, place, due, id = entries[0].split("\n")
                if self._folder.exists(job_file("waiting", id)) or self._files.jobs(entries[:1]):
                    heads.append(Head.of(queue, lane, HIGHEST_PRIORITY - int(place), unstamp(due)))
                    low = f"due\n{queue}\n{lane}\n{place}\n{LAST}"
                else:
                    self._files.jobs(entries)  # where one is stale many may be, and these go in one write
            return heads

        if time.monotonic() >= self._sweep_at:
            sweep(self._folder, self._files, self._search)
            self._sweep_at = time.monotonic() + SWEEP_INTERVAL_S
        return self._locked(work)

    def blob(self, hash: str) -> bytes | None:
        with self._folder.opened():
            data = self._folder.read(f"blobs/{hash}") if is_id(hash) else None
        if data is None or hashlib.sha256(data).hexdigest() == hash:
            return data
        self._locked(lambda: self._folder.quarantine(f"blobs/{hash}", "its name is not the hash of its content"))
        return None

    def purge(self) -> bool:
        def work() -> bool:
            records = self._files.jobs(
                entries := self._index.some("keep\n", f"keep\n{stamp(self.now())}", limit=STEP), "done"
            )
            pairs = [(old, replace(old, keep_until=None)) for old in records]
            emptied = [
                (old, new if old.state in PENDING else replace(new, payload=None, token=new_token()))
                for old, new in pairs
            ]
            self._change(emptied, durable=True)
            return self._values.purge(self.now()) or len(entries) == STEP

        return self._locked(work)

    def scrub(self) -> None:
        self._locked(self._index.vacuum)  # a page that was split may still hold entries that have since been deleted

    def migrate(self) -> None:
        self.lanes()

    def sync(self) -> None:
        if not self._folder.synced:
            self._locked(self._folder.sync)

    def _change(self, pairs: list[tuple[Record, Record]], *, durable: bool) -> None:
        with self._folder.staged(dump_job(new) for _, new in pairs) as staged:
            self._files.apply([Change(*pair, file) for pair, file in zip(pairs, staged, strict=True)])
        if durable:
            self._folder.sync()


def _updated(old: Record, wanted: Record, token: str) -> Record:
    changes = {name: getattr(wanted, name) for name in CHANGEABLE}
    new = replace(old, **changes, token=token, payload=old.payload if wanted.keeps_content else None)
    return replace(new, key=None) if new.state == "cancelled" or wanted.loses_key else new
