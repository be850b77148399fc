"""Calls a synchronous handler, on whichever thread or process it was given."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType
from typing import Any

from mailq.jobs import integration
from mailq.jobs.definition import Call, Definition
from mailq.jobs.outcome import Outcome, raised, returned


def call_sync(function: Callable[[Any], object], argument: object) -> object:
    with integration.active.around_job():
        value = function(argument)
        if isinstance(value, CoroutineType):  # an async handler behind a plain decorator
            import asyncio

            return asyncio.run(value)
        return value


def run_sync(definition: Definition, call: Call, *, interruptible: bool = False) -> Outcome:
    """Whatever the handler raises ends only this attempt, but for Ctrl-C where that can reach it."""
    try:
        return returned(call_sync(definition.run, call))
    except BaseException as error:
        if interruptible and isinstance(error, KeyboardInterrupt):
            raise
        return raised(error)
