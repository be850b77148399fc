"""The two ways to write a job, the one definition that both become, and the registry that finds it by name."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, ClassVar, NamedTuple, TypedDict

from mailq.errors import InvalidJob
from mailq.jobs.cron import Schedule, parse_schedule
from mailq.jobs.data import UnfitData, load_data
from mailq.jobs.objects import decoder_for
from mailq.jobs.options import Duration, check_max_attempts, check_priority, check_queue_name, seconds
from mailq.strings import plain

MAX_NAME = 150
MAIL_JOB = "SendMailJob"
OWN_PREFIX = "mailq."  # of the names of mailq's other jobs


class Call(NamedTuple):
    """All that a handler is given. Plain data, so that it can cross to another process."""

    id: str
    attempt: int
    payload: bytes


class JobOptions(TypedDict, total=False):
    """The attributes of a `Job` class, and the keywords of `Queue.register`."""

    name: str
    queue: str
    priority: int
    max_attempts: int | None
    backoff: Duration | Sequence[Duration] | None
    timeout: Duration | None
    schedule: str | None
    timezone: str | tzinfo | None


@dataclass(frozen=True, slots=True)
class Definition:
    """One kind of job. An option that is None follows the settings."""

    name: str
    kind: type  # the Job subclass, or the dataclass
    run: Callable[[Call], Any]
    is_async: bool
    queue: str = "default"
    priority: int = 0
    max_attempts: int | None = None
    backoff: tuple[float, ...] | None = None
    timeout: float | None = None
    schedule: Schedule | None = None


registry: dict[str, Definition] = {}


class Job:
    """Subclass it and write `handle`. Subclassing registers the job, under `name` or else the class's name."""

    name: ClassVar[str]
    queue: ClassVar[str] = "default"
    priority: ClassVar[int] = 0
    max_attempts: ClassVar[int | None] = None
    backoff: ClassVar[Duration | Sequence[Duration] | None] = None
    timeout: ClassVar[Duration | None] = None
    schedule: ClassVar[str | None] = None
    timezone: ClassVar[str | tzinfo | None] = None

    id: str
    attempt: int

    def handle(self, data: Any) -> Any:
        """Do the work; may be `async def`. What it returns is the job's result."""
        raise NotImplementedError

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = plain(cls.__dict__.get("name", cls.__name__))
        if cls.handle is Job.handle:  # a base class for other jobs
            return

        def run(call: Call) -> Any:
            data = load_data(call.payload)
            job = cls()
            job.id, job.attempt = call.id, call.attempt
            return job.handle(data)

        options: Any = {option: getattr(cls, option) for option in JobOptions.__annotations__}
        _register(_define(cls, run, cls.handle, options))


def register_handler(kind: type, handler: Any, options: JobOptions) -> None:
    """Make the instances of a dataclass jobs, which `handler` runs."""
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        raise InvalidJob(f"{kind!r:.80} is not a dataclass; a subclass of Job needs no registering")
    handle, decoder = getattr(handler, "handle", handler), decoder_for(kind)
    if isinstance(handler, type) or not callable(handle):
        raise InvalidJob(f"the handler of {kind.__name__} must be a function, or an instance with handle(job)")
    definition = _define(kind, lambda call: handle(load_data(call.payload, decoder)), handle, options)
    if definition.schedule:
        try:
            load_data(b"{}", decoder)
        except UnfitData:
            raise InvalidJob(f"{kind.__name__} has a schedule, so each of its fields needs a default") from None
    _register(definition)


def find_by_name(name: str) -> Definition | None:
    """A producer that has not registered a dataclass knows only its class's name, so that finds it too."""
    if known := registry.get(name):
        return known
    found = [one for one in registry.values() if one.kind.__name__ == name and not issubclass(one.kind, Job)]
    return found[0] if len(found) == 1 else None


def find_by_class(kind: type) -> Definition | None:
    named = registry.get(kind.__name__)
    if named and _is_same(named.kind, kind):
        return named
    found = next((one for one in registry.values() if _is_same(one.kind, kind)), None)
    if named and not found:  # it would reach the other's handler
        raise _clash(named.kind, kind, named.name)
    return found


def check_name(kind: type, name: str) -> str:
    name = plain(name)
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise InvalidJob(f"the name of {kind.__name__} must be a string of 1 to {MAX_NAME} printable characters")
    if name == MAIL_JOB or name.startswith(OWN_PREFIX):
        raise InvalidJob(
            f"{name!r} is reserved: mailq's own jobs are named {MAIL_JOB!r} or start with {OWN_PREFIX!r}."
            f" Rename {kind.__name__}, or give it another name with the name option"
        )
    return name


def _define(kind: type, run: Callable[[Call], Any], handle: Callable[..., Any], options: JobOptions) -> Definition:
    if unknown := options.keys() - JobOptions.__annotations__.keys():
        raise InvalidJob(f"{min(unknown)} is not an option; there are {', '.join(JobOptions.__annotations__)}")
    name = check_name(kind, options.get("name", kind.__name__))
    if inspect.isgeneratorfunction(handle) or inspect.isasyncgenfunction(handle):
        raise InvalidJob(f"the handler of {name} has a yield, so calling it would run nothing")
    attempts, backoff, timeout = options.get("max_attempts"), options.get("backoff"), options.get("timeout")
    is_list = isinstance(backoff, Sequence) and not isinstance(backoff, (str, bytes))
    steps: Any = () if backoff is None else backoff if is_list else [backoff]
    line = plain(options.get("schedule"))
    try:
        if timeout is not None and not seconds("timeout", timeout):
            raise InvalidJob("timeout must be more than zero seconds")
        return Definition(
            name=name,
            kind=kind,
            run=run,
            is_async=inspect.iscoroutinefunction(handle) or inspect.iscoroutinefunction(type(handle).__call__),
            queue=check_queue_name(options.get("queue", "default")),
            priority=check_priority(options.get("priority", 0)),
            max_attempts=None if attempts is None else check_max_attempts(attempts),
            backoff=tuple(seconds("backoff", step) for step in steps) or None,
            timeout=None if timeout is None else seconds("timeout", timeout),
            schedule=None if line is None else parse_schedule(line, plain(options.get("timezone"))),
        )
    except InvalidJob as error:
        raise InvalidJob(f"{name}: {error}") from None


def _register(definition: Definition) -> None:
    known = registry.get(definition.name)
    if known and not _is_same(known.kind, definition.kind):
        raise _clash(known.kind, definition.kind, definition.name)
    registry[definition.name] = definition


def _is_same(one: type, other: type) -> bool:
    """A module may be loaded twice: reloaded, or run as a script and then imported."""
    modules = {one.__module__, other.__module__}
    return one.__qualname__ == other.__qualname__ and (len(modules) == 1 or "__main__" in modules)


def _clash(one: type, other: type, name: str) -> InvalidJob:
    first, second = (f"{kind.__module__}.{kind.__qualname__}" for kind in (one, other))
    return InvalidJob(f"{first} and {second} are both named {name!r}; give one another name")
