"""The key-value part: a file for each value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

import msgspec

from mailq.jobs.store import LAST, Swap
from mailq.stores.files.documents import ValueFile, stamp, value_file
from mailq.stores.files.folder import Folder
from mailq.stores.files.job_files import JobFiles
from mailq.stores.files.search import STEP, Search


class Values:
    def __init__(self, folder: Folder, job_files: JobFiles, search: Search) -> None:
        self._folder, self._files, self._search = folder, job_files, search

    def get(self, names: Sequence[str]) -> dict[str, str]:
        with self._folder.opened():  # most names have no value, and that takes no lock to see
            present = [file for file in map(value_file, names) if self._folder.exists(file)]
        values = self._files.locked(lambda: list(map(self._files.value, present))) if present else []
        return {one.name: one.value for one in values if one}

    def scan(self, prefix: str, after: str = "", limit: int = 1000) -> dict[str, str]:
        low = after + "\0" if after >= prefix else prefix
        entries = self._search.entries(f"value\n{low}", f"value\n{prefix}{LAST}")
        found: dict[str, str] = {}
        while batch := list(islice(entries, min(limit - len(found), STEP))):
            found |= self.get([entry.removeprefix("value\n") for entry in batch])
        return found

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        effects: list[bool] = []
        for at in range(0, len(swaps), STEP):
            effects += self._files.locked(partial(self._swap, swaps[at : at + STEP]))
        return effects

    def purge(self, now: int) -> bool:
        """Needs the lock. True if there may be more."""
        entries = self._files.index.some("expiry\n", f"expiry\n{stamp(now)}", limit=STEP)
        values = [self._files.value(value_file(entry.split("\n", 2)[2])) for entry in entries]
        self._swap([Swap(one.name, one.value, None) for one in values if one and (one.expires or now) < now])
        self._files.forget(entries)
        return len(entries) == STEP

    def _swap(self, swaps: Sequence[Swap]) -> list[bool]:
        before = {swap.name: self._files.value(value_file(swap.name)) for swap in swaps}
        after, effects = dict(before), []
        for name, old, new, expires in swaps:
            effects.append(old == (value.value if (value := after[name]) else None))
            if effects[-1]:
                after[name] = None if new is None else ValueFile(name, new, expires)
        had, has = ({entry for one in values.values() if one for entry in one.entries()} for values in (before, after))
        self._files.index.add(has - had)
        for name, value in after.items():
            if value and value != before[name]:
                self._folder.write(value_file(name), msgspec.json.encode(value) + b"\n")
            elif before[name] and not value:
                self._folder.remove(value_file(name))
        self._folder.sync()
        self._files.forget(had - has)
        return effects
