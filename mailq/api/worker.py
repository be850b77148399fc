"""`mailq.Worker`: a worker inside the app's own process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, Self

from mailq.errors import ConfigError
from mailq.jobs.options import Duration, check_queue_name, seconds, whole_number
from mailq.runtime.app import current, import_modules

if TYPE_CHECKING:
    from mailq.runtime.embedded import EmbeddedWorker

MAX_SLOTS = 10_000


class Worker:
    """Sends mail and runs jobs in the background of this process, as `mailq worker` does in one of its own.

    `with` gives it a thread. `async with` runs it on the current event loop, which async jobs then share with the app.
    """

    def __init__(
        self,
        queues: str | Iterable[str] | Mapping[str, int | None] | None = None,
        *,
        grace: Duration = 25,
        pool: Literal["thread", "process"] = "thread",
        app: str | Iterable[str] = (),
    ) -> None:
        """The options are those of the command. `queues` may map each name to its number of slots."""
        if pool not in ("thread", "process"):
            raise ConfigError(f'pool must be "thread" or "process", not {pool!r:.60}')
        self._queues = None if queues is None else _check_queues(queues)
        self._grace_s, self._processes = seconds("grace", grace), pool == "process"
        self._modules = (app,) if isinstance(app, str) else tuple(app)
        self._running: EmbeddedWorker | None = None

    def start(self) -> Self:
        """Start on a thread, and return. It stops at `stop()`, or when Python exits."""
        running = self._prepare()
        running.start_thread()
        self._running = running
        return self

    def stop(self) -> None:
        """Start nothing more, give running jobs the grace period, and hand back the rest."""
        if self._running:
            self._running.stop_thread()
        self._running = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        running = self._prepare()
        await running.start_task()
        self._running = running
        return self

    async def __aexit__(self, *error: object) -> None:
        running, self._running = self._running, None
        if running:
            await running.stop_task()

    def _prepare(self) -> EmbeddedWorker:
        from mailq.runtime.embedded import EmbeddedWorker

        if self._running and self._running.in_this_process:
            raise ConfigError("this Worker is already running; stop it first, or make another")
        settings = current().settings
        modules = self._modules or settings.queue_app
        if self._processes and not modules:
            raise ConfigError('pool="process" needs the modules that define the jobs: pass app=, or set QUEUE_APP')
        import_modules(modules, settings.app_folder)
        return EmbeddedWorker(current(), self._queues, self._grace_s, modules if self._processes else None)


def _check_queues(queues: str | Iterable[str] | Mapping[str, int | None]) -> dict[str, int | None]:
    given = queues if isinstance(queues, Mapping) else dict.fromkeys([queues] if isinstance(queues, str) else queues)
    if not given:
        raise ConfigError("queues names no queue; leave it out to serve them all")
    return {
        check_queue_name(name): None if slots is None else whole_number(f"the slots of {name}", slots, 1, MAX_SLOTS)
        for name, slots in given.items()
    }
