"""Keeps a process that runs tests under pytest away from real relays and stores. The pytest plugin turns it on."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mailq.errors import ConfigError

if TYPE_CHECKING:
    from mailq.drivers.base import RecipientResult, Submission
    from mailq.settings import Settings

_ADVICE = (
    "Give the test the `outbox` fixture. If it is meant to, mark it with @pytest.mark.mailq_live,"
    " or set mailq_live = true in pytest's configuration"
)


class Guard(NamedTuple):
    pid: int  # a forked child inherits the guard, but runs no tests
    is_live: Callable[[], bool]
    temporary_folders: list[Path]
    unraised: list[str]  # refusals inside a worker, for which the plugin fails the test


guards: list[Guard] = []  # pytest can run inside pytest


def active() -> Guard | None:
    return guards[-1] if guards and guards[-1].pid == os.getpid() and not guards[-1].is_live() else None


def store_refusal(path: str | None) -> str | None:
    """Why the store may not be used now. `path` is None for one on a server."""
    if not (guard := active()) or (path and any(map(Path(path).resolve().is_relative_to, guard.temporary_folders))):
        return None
    return f"a test reached the real store ({path or 'QUEUE_URL'}). {_ADVICE}"


def check_relay(settings: Settings, via: str) -> None:
    if active():
        from mailq.settings.named import chain, find

        if any(relay.settings.driver != "log" for relay in ([find(settings, via)] if via else chain(settings))):
            raise ConfigError(f"a test was about to send real mail. {_ADVICE}")


class GuardDriver:
    """Takes the place of a worker's relays, so that it still runs jobs, and mail for the `log` driver."""

    def __init__(self, guard: Guard, settings: Settings) -> None:
        self._guard, self._settings = guard, settings

    async def send(self, submission: Submission) -> RecipientResult:
        from mailq.drivers.base import Unreachable
        from mailq.drivers.log import LogDriver
        from mailq.threads import to_thread

        try:
            await to_thread(check_relay, self._settings, submission.message.via)
        except ConfigError as error:
            self._guard.unraised.append(str(error))
            raise Unreachable(str(error)) from None
        return await LogDriver().send(submission)
