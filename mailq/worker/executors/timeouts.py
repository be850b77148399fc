"""A job's timeout, which holds even for a handler that catches its cancellation."""

from __future__ import annotations

import asyncio
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any

from mailq.jobs.outcome import Outcome, stopped

CLEANUP_S = 5.0  # for a handler that was cancelled
ABANDON = "abandoned"  # the message of a cancellation that `abandonable` lets no handler refuse


async def limited(limit: asyncio.Timeout, seconds: float, work: Awaitable[Outcome]) -> Outcome:
    """Await `work`, and cancel it when `limit`, which is that many seconds, is up."""
    try:
        async with limit:
            outcome = await work
        if not limit.expired() or outcome.kind == "done":
            return outcome
    except TimeoutError:
        if not limit.expired():
            raise
    return stopped("error", f"timed out after {seconds:g} s")


def with_timeout(seconds: float, work: Awaitable[Outcome]) -> Awaitable[Outcome]:
    return limited(asyncio.timeout(seconds), seconds, work)


@types.coroutine
def abandonable(coroutine: Coroutine[Any, Any, object], limit: asyncio.Timeout) -> Generator[Any, Any, object]:
    """Like `await`. But at `ABANDON`, or a while after `limit` expires, the coroutine is closed and never resumed."""
    step: Callable[[Any], Any] = coroutine.send
    value: object = None
    timer = None
    try:
        while True:
            try:
                awaited = step(value)
            except StopIteration as stop:
                return stop.value
            try:
                step, value = coroutine.send, (yield awaited)
            except BaseException as error:
                if isinstance(error, GeneratorExit) or error.args == (ABANDON,):
                    with suppress(Exception):
                        coroutine.close()
                    raise
                if limit.expired() and not timer:
                    timer = asyncio.get_running_loop().call_later(CLEANUP_S, _abandon, asyncio.current_task())
                step, value = coroutine.throw, error
    finally:
        if timer:
            timer.cancel()


def _abandon(task: Any) -> None:
    task.cancel(ABANDON)
    task.uncancel()  # so that it still counts as the timeout's one cancellation
