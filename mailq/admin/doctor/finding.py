"""The outcome of one check."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    relay: str = ""  # set when there are several
