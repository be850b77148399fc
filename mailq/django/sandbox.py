"""Under Django's test runner, each test gets an empty queue of its own, which delivers to `mail.outbox`."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import ExitStack
from types import FrameType

from mailq.app import App

_lock = threading.Lock()
_held: dict[int, tuple[object, App, ExitStack]] = {}  # by process, since a forked runner must not touch its parent's


def under_test() -> bool:
    """True after `setup_test_environment()`, which pytest-django calls too.

    `mail.outbox` would be no proof: the locmem backend makes one anywhere.
    """
    utils = sys.modules.get("django.test.utils")
    return hasattr(getattr(utils, "_TestState", None), "saved_data")


def stand_in() -> App | None:
    if not under_test():
        return None
    test = _running_test()
    with _lock:
        held = _held.get(os.getpid())
        if not held or held[0] != test:
            _discard()
            held = _held[os.getpid()] = (test, *_new_app())
        return held[1]


def _new_app() -> tuple[App, ExitStack]:
    import atexit

    from mailq.django.outbox import scratch_app

    atexit.unregister(_discard)
    atexit.register(_discard)
    stack = ExitStack()
    return stack.enter_context(scratch_app()), stack


def _discard() -> None:
    if held := _held.pop(os.getpid(), None):
        held[2].close()


def _running_test() -> object:
    """Django announces no test's start, so ask whichever runner is at work."""
    if "pytest" in sys.modules and (name := os.environ.get("PYTEST_CURRENT_TEST")):
        return name.rpartition(" ")[0]  # less the phase, so that its fixtures count as part of it
    from unittest import TestCase

    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code is not TestCase.run.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None
