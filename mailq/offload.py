"""The awaitable forms run the blocking ones off the event loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def off_loop(enqueue: Callable[..., T], *arguments: Any, **options: Any) -> T:
    import asyncio

    return await asyncio.to_thread(enqueue, *arguments, **options)
