"""Group commit: jobs that threads add at the same moment share one transaction, and so its round trip and flush."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mailq.errors import StoreError
from mailq.jobs.record import Record

MAX_WRITERS = 3  # transactions at once. Until there are that many, no caller waits for another
MAX_GROUP = 64
MAX_PAYLOAD = 64 << 10


def can_share(record: Record) -> bool:
    """Nothing about it could hold up or fail the others: no key to wait for, and no size that a server refuses."""
    return not record.key and not record.blobs and len(record.payload or b"") <= MAX_PAYLOAD


@dataclass(slots=True, eq=False)
class _Call:
    record: Record
    done: bool = False
    error: StoreError | None = None


class GroupCommit:
    def __init__(self, write: Callable[[Sequence[Record]], object]) -> None:
        self._write = write
        self._reset()

    def add(self, record: Record) -> None:
        """Returns when the job is on disk."""
        if self._pid != os.getpid():
            self._reset()
        call = _Call(record)
        with self._changed:
            self._waiting[call] = None
            while not call.done and (self._writers == MAX_WRITERS or call not in self._waiting):
                self._changed.wait()
            if call.error:
                raise StoreError(str(call.error))
            if call.done:
                return
            del self._waiting[call]
            group = [call, *list(self._waiting)[: MAX_GROUP - 1]]
            for other in group[1:]:
                del self._waiting[other]
            self._writers += 1
        self._write_group(group)

    def _reset(self) -> None:
        self._waiting: dict[_Call, None] = {}
        self._changed, self._writers, self._pid = threading.Condition(), 0, os.getpid()

    def _write_group(self, group: list[_Call]) -> None:
        done, error = False, None
        try:
            self._write([call.record for call in group])
            done = True
        except StoreError as failure:
            done, error = True, failure
            raise
        finally:
            with self._changed:
                self._writers -= 1
                for other in group[1:]:
                    other.done, other.error = done, error
                    if not done:  # this thread was interrupted, and repeating an add is harmless
                        self._waiting[other] = None
                self._changed.notify_all()
