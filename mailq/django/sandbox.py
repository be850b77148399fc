"""Under Django's test runner, each test gets an empty queue of its own, which delivers to `mail.outbox`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType

from mailq.runtime.app import App

_lock = threading.Lock()
# The test, its app, and what removes that. By process, since a forked runner must not touch its parent's.
_held: dict[int, tuple[object, App, Callable[[], object]]] = {}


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
    from unittest import TestCase

    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code is not TestCase.run.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None
