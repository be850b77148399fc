"""The awaitable forms run the blocking ones off the event loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def off_loop(enqueue: Callable[..., T], *arguments: Any, **options: Any) -> T:
    import asyncio

    if (connection := options.get("connection")) is None:
        return await asyncio.to_thread(enqueue, *arguments, **options)

    from mailq.stores.sql.bridge import Bridge
    from mailq.stores.sql.callers import packages

    if "django" in packages(connection):  # its transactions live on the thread that its ORM runs on
        from asgiref.sync import sync_to_async

        return await sync_to_async(enqueue)(*arguments, **options)
    bridge = Bridge(connection)
    return await bridge.serve(lambda: enqueue(*arguments, **options | {"connection": bridge}))
