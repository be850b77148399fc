"""What a worker is told: how to work, and what to do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mailq.jobs.definition import Definition
from mailq.jobs.handler import Handler
from mailq.jobs.pauses import ALL
from mailq.jobs.record import Record
from mailq.jobs.transitions import RetryPolicy
from mailq.worker.maintenance import Task


@dataclass(frozen=True)
class WorkerConfig:
    rules: RetryPolicy
    timeout: float
    lease: float
    concurrency: int
    grace: float = 25
    queues: Mapping[str, int | None] | None = None  # only these, each with its slots; None for all
    always: Collection[str] = ()  # served whatever `queues` says, and paused only by name. Not the user's work

    def serves(self, queue: str, paused: Collection[str]) -> bool:
        if queue in paused:
            return False
        return queue in self.always or (ALL not in paused and (self.queues is None or queue in self.queues))

    def slots(self, queue: str) -> int:
        return (self.queues or {}).get(queue) or self.concurrency

    @property
    def seats(self) -> int:
        """How many plain handlers may run before queues must take turns."""
        return sum(map(self.slots, self.queues)) if self.queues else max(8 * self.concurrency, 32)


class Duties(NamedTuple):
    find: Callable[[str], Definition | None]  # a job, by name
    handlers: Sequence[Handler]
    chores: Sequence[Task]
    failing: Callable[[Sequence[Record]], None]  # told, on the store's thread, before these are stored as failed
