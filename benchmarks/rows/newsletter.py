"""What a batch, a list and kept content cost together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.catalog import MAILQ
from benchmarks.measures import drain
from benchmarks.row import Row

NEWSLETTER = replace(MAILQ, adapter="mailq_newsletter")


def rows() -> Iterator[Row]:
    what = "Drain W1 in a batch, on a list, with content kept"
    yield Row(what, "mails/s", drain(NEWSLETTER)["drain"], "the same without", drain(MAILQ)["drain"], must=0.8)
