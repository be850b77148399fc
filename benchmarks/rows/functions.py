"""What functions as jobs, and a hook, add to the queue's own cost."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.catalog import MAILQ
from benchmarks.measures import noops
from benchmarks.row import Row


def rows() -> Iterator[Row]:
    ours, classes = noops(replace(MAILQ, adapter="mailq_functions"))["jobs"], noops(MAILQ)["jobs"]
    yield Row("No-op `@job` functions with one `around` hook", "jobs/s", ours, "`Job` classes with none", classes, 0.8)
