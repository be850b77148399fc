"""mailq's no-op job as a function with an annotated argument, inside one `around` hook."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

import mailq
from benchmarks.adapters.common import noop
from benchmarks.adapters.mailq_public import connect, setup

__all__ = ["connect", "enqueue_noops", "setup", "work"]


@mailq.job
async def noop_function(mark: bool) -> None:
    noop(mark)


@mailq.Queue.around
def hook(job: mailq.CurrentJob) -> Iterator[None]:
    yield


def enqueue_noops(marks: list[bool]) -> None:
    mailq.Queue.push_many(noop_function, ({"mark": mark} for mark in marks))


def work() -> None:
    os.environ |= {"QUEUE_APP": __name__, "QUEUE_CONCURRENCY": "100"}
    os.execv(sys.executable, [sys.executable, "-m", "mailq", "worker"])
