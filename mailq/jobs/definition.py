"""How jobs are written, and the registry that finds them by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import msgspec

from mailq.errors import InvalidJob
from mailq.jobs.options import Duration, check_max_attempts, check_priority, check_queue_name, seconds


class Call(NamedTuple):
    """All that a handler is given. Plain data, so that it can cross to another process."""

    id: str
    attempt: int
    payload: bytes


@dataclass(frozen=True, slots=True)
class Definition:
    """One kind of job. An option that is None follows the settings."""

    name: str
    origin: str  # where it was defined, to tell a module that was imported twice from a clash
    run: Callable[[Call], Any]
    is_async: bool
    queue: str = "default"
    priority: int = 0
    max_attempts: int | None = None
    backoff: tuple[float, ...] | None = None
    timeout: float | None = None


registry: dict[str, Definition] = {}


def register(definition: Definition) -> None:
    known = registry.get(definition.name)
    if known and known.origin != definition.origin:
        raise InvalidJob(f"{known.origin} and {definition.origin} are both named {known.name!r}; set name on one")
    registry[definition.name] = definition


class Job:
    """Subclass it and write `handle`. Subclassing registers the job, under `name` or else the class's name."""

    name: ClassVar[str]
    queue: ClassVar[str] = "default"
    priority: ClassVar[int] = 0
    max_attempts: ClassVar[int | None] = None
    backoff: ClassVar[Duration | Sequence[Duration] | None] = None
    timeout: ClassVar[Duration | None] = None

    id: str
    attempt: int

    def handle(self, data: Any) -> Any:
        """Do the work; may be `async def`. What it returns is the job's result."""
        raise NotImplementedError

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = cls.__dict__.get("name", cls.__name__)
        if cls.handle is Job.handle:  # a base class for other jobs
            return

        def run(call: Call) -> Any:
            job = cls()
            job.id, job.attempt = call.id, call.attempt
            return job.handle(msgspec.json.decode(call.payload))

        backoff = cls.backoff if cls.backoff is None or isinstance(cls.backoff, Sequence) else [cls.backoff]
        register(
            Definition(
                name=cls.name,
                origin=f"{cls.__module__}.{cls.__qualname__}",
                run=run,
                is_async=inspect.iscoroutinefunction(cls.handle),
                queue=check_queue_name(cls.queue),
                priority=check_priority(cls.priority),
                max_attempts=None if cls.max_attempts is None else check_max_attempts(cls.max_attempts),
                backoff=tuple(seconds("backoff", step) for step in backoff) if backoff else None,
                timeout=None if cls.timeout is None else seconds("timeout", cls.timeout),
            )
        )
