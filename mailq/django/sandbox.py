"""Isolation under Django's test runner: each test gets an empty queue, which delivers to `mail.outbox`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, wraps
from typing import Any

import django
from django.core import mail

from mailq.errors import ConfigError
from mailq.runtime.app import App

CHECKED_UP_TO = (6, 1)  # the last Django whose private test state is known to be as `under_test` reads it

_lock = threading.Lock()
_running: list[object] = []  # unittest's tests
# The test, its app, and what removes that. By process, since a forked runner must not touch its parent's.
_held: dict[int, tuple[object, App, Callable[[], object]]] = {}


def under_test() -> bool:
    """True after `setup_test_environment()`, which pytest-django calls too.

    `mail.outbox` would be no proof: the locmem backend makes one anywhere.
    """
    utils = sys.modules.get("django.test.utils")
    if hasattr(getattr(utils, "_TestState", None), "saved_data"):
        return True
    if utils and hasattr(mail, "outbox") and django.VERSION[:2] > CHECKED_UP_TO:  # in doubt, no mail may leave
        raise ConfigError(f"mailq can't tell whether Django {django.get_version()} is running tests; upgrade mailq")
    return False


def stand_in() -> App | None:
    if not under_test():
        return None
    test = _running_test()
    with _lock:
        held = _held.get(os.getpid())
        if not held or held[0] != test:
            if held:
                held[2]()
            held = _held[os.getpid()] = (test, *_new_app())
        return held[1]


def _new_app() -> tuple[App, Callable[[], object]]:
    from multiprocessing.util import Finalize

    from mailq.django.outbox import scratch_app

    stack = ExitStack()
    # Unlike atexit, this also runs at the end of a parallel runner's processes.
    return stack.enter_context(scratch_app()), Finalize(None, stack.close, exitpriority=0)


def _running_test() -> object:
    """Django announces no test's start, so ask whichever runner is at work."""
    if "pytest" in sys.modules and (name := os.environ.get("PYTEST_CURRENT_TEST")):
        return name.rpartition(" ")[0]  # less the phase, so that its fixtures count as part of it
    _follow_unittest()
    return _running[-1] if _running else None


@cache
def _follow_unittest() -> None:
    """The test that is already running counts as None, which differs from the next all the same."""
    from unittest import TestCase

    run = TestCase.run

    @wraps(run)
    def followed(test: TestCase, *args: Any, **kwargs: Any) -> Any:
        _running.append(object())
        try:
            return run(test, *args, **kwargs)
        finally:
            _running.pop()

    TestCase.run = followed  # type: ignore[assignment,method-assign]
