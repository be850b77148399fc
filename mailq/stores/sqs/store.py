"""The store of a producer whose QUEUE_URL is an SQS queue. It takes new jobs, and refuses all else."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NoReturn

from mailq.errors import ConfigError, InvalidJob, InvalidMail, StoreError
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.stores.matching import refuse_connection
from mailq.stores.sqs.client import MAX_BYTES, MAX_MESSAGES, SqsError, SqsQueue
from mailq.stores.sqs.wire import dump_job


class TooLarge(InvalidMail, InvalidJob):
    """The mail or job does not fit in an SQS message."""


class SqsStore:
    def __init__(self, url: str) -> None:
        self._queue = SqsQueue(url, "QUEUE_URL")
        self.where, self.close = url, self._queue.close

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def check(self, record: Record, blobs: Mapping[str, bytes]) -> None:
        """Raise if the job can't be sent. Every job of a call is checked before the first is added."""
        if (size := len(dump_job(record, blobs).encode())) > MAX_BYTES:
            raise TooLarge(
                f"this would take {size >> 10:,} KB in SQS, where a message holds {MAX_BYTES >> 10:,} KB. That leaves"
                " about 750 KB for bodies, attachments and data; send a link to anything larger"
            )

    def add(self, records: Sequence[Record], blobs: Mapping[str, bytes], connection: object = None) -> list[str]:
        """Each job keeps its own id, since only the worker can tell whether its key is taken."""
        refuse_connection(connection, "an SQS queue")
        try:
            for bodies in _calls(records, blobs):
                self._queue.send(bodies)
        except SqsError as error:
            raise StoreError(str(error)) from None
        return [record.id for record in records]

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_") or not hasattr(Store, name):
            raise AttributeError(name)
        return _refuse


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise ConfigError(
        "QUEUE_URL is an SQS queue, which only takes new jobs. It can't look up, count, change or run them, and it"
        " keeps no batches, results, pauses or suppressions. Do this where QUEUE_URL is the worker's own store"
    )


def _calls(records: Sequence[Record], blobs: Mapping[str, bytes]) -> Iterator[dict[str, str]]:
    """The messages by their jobs' ids, in groups that fit in one call."""
    bodies: dict[str, str] = {}
    room = MAX_BYTES
    for record in records:
        body = dump_job(record, blobs)
        size = len(body.encode())
        if bodies and (size > room or len(bodies) == MAX_MESSAGES):
            yield bodies
            bodies, room = {}, MAX_BYTES
        bodies[record.id] = body
        room -= size
    if bodies:
        yield bodies
