"""The event loop of a worker's process, which async handlers share but can neither end nor hold up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from mailq.threads import DaemonExecutor

T = TypeVar("T")

EXIT_WAIT_S = 2  # for the tasks that handlers left behind


def _new_uvloop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def run_loop(main: Coroutine[Any, Any, T], new_loop: Callable[[], asyncio.AbstractEventLoop] = _new_uvloop) -> T:
    loop = new_loop()
    loop.set_default_executor(DaemonExecutor())
    task = loop.create_task(main)
    try:
        while not task.done():
            with suppress(SystemExit):  # asyncio lets it out of any task; the handler that awaits that one gets it too
                loop.run_until_complete(task)
        return task.result()
    finally:
        if left := [other for other in asyncio.all_tasks(loop) if other.cancel()]:
            loop.run_until_complete(asyncio.wait(left, timeout=EXIT_WAIT_S))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
