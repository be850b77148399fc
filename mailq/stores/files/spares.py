"""Files that a worker has replaced, kept for a moment to be written over.

Freeing one inode and finding another for each job costs more than all else that finishing it takes. Needs the lock.
"""

from __future__ import annotations

import os
from contextlib import suppress

from mailq.jobs.record import new_token

PREFIX = "spare-"


class Spares:
    def __init__(self, root: str) -> None:
        self._root = root
        self._cooling: list[str] = []  # a power cut could still give these their old names back
        self._ready: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._cooling or self._ready)

    def keep(self, name: str) -> None:
        """Call it just before the file is replaced."""
        with suppress(OSError):  # some file systems have no hard links
            os.link(self._root + name, self._root + (spare := f"tmp/{PREFIX}{new_token()}"))
            self._cooling.append(spare)

    def synced(self) -> None:
        self._ready += self._cooling
        self._cooling = []

    def take(self) -> tuple[str, int] | None:
        """The name of a spare, and that file, open for writing."""
        while self._ready:
            with suppress(OSError):  # another worker's sweep took it
                file = os.open(self._root + (name := self._ready.pop()), os.O_WRONLY)
                if os.fstat(file).st_nlink == 1:
                    return name, file
                os.close(file)  # a backup has a link to it
                os.unlink(self._root + name)
        return None

    def discard(self) -> None:
        """They still hold the data of finished jobs."""
        self.synced()
        while self._ready:
            with suppress(FileNotFoundError):
                os.unlink(self._root + self._ready.pop())
