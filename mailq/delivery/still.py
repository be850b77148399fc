"""Waits for a running job to end: only its worker may write to it."""

from __future__ import annotations

import time
from collections.abc import Iterator

PATIENCE = 5.0  # seconds


def poll_briefly() -> Iterator[None]:
    """Yields for each try, with a pause between, until the patience is spent."""
    deadline = time.monotonic() + PATIENCE
    yield
    while time.monotonic() < deadline:
        time.sleep(0.05)
        yield
