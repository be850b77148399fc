"""How a process that mailq owns manages its memory. An app's own process is left as it is."""

from __future__ import annotations

import atexit
import gc
import os
from contextlib import suppress

_M_ARENA_MAX = -8  # from malloc.h


def collect_less() -> None:
    """Collecting garbage among the imports, and again at exit, would take a sixth of a short command's time."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each stays as large as the largest claim that it has held."""
    with suppress(ImportError, AttributeError, OSError):  # another C library
        import ctypes

        if "MALLOC_ARENA_MAX" not in os.environ:
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
