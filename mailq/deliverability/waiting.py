"""Waits for a running job to end: only its worker may write to it."""

from __future__ import annotations

import time
from collections.abc import Iterator

WAIT_S = 5.0


def poll_briefly() -> Iterator[None]:
    """A polling loop that ends after `WAIT_S`."""
    deadline = time.monotonic() + WAIT_S
    yield
    while time.monotonic() < deadline:
        time.sleep(0.05)
        yield
