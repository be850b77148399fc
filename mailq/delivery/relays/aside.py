"""Runs what may hang, such as the app's own function or a call to a token endpoint."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from mailq.worker.thread import CallThread

T = TypeVar("T")


async def aside(function: Callable[[], T]) -> T:
    """On a thread of its own: a few that hang would fill the loop's shared ones, and stop all other mail."""
    thread = CallThread().start("mailq-aside")
    try:
        return await thread.call(function)
    finally:
        thread.close()
