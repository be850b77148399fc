"""Lengths of time and moments, as people type them."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

import click

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d{1,10}(?:\.\d*)?|\.\d+) ?([smhdw]?)")
_CENTURY = 100 * 365 * 86400


def _seconds(text: object) -> float | None:
    match = _DURATION.fullmatch(str(text).strip().lower())
    return min(float(match[1]) * _UNITS[match[2]], _CENTURY) if match else None


class _Duration(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := _seconds(value)) is None:
            self.fail(f"{value!r} is not a length of time, such as 90 (seconds), 15m, 2h or 7d", param, ctx)
        return seconds


class _Age(_Duration):
    """A bare number could be meant as days, and taken as seconds would delete far too much."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = super().convert(value, param, ctx)
        if seconds and not str(value).strip()[-1].isalpha():
            self.fail(f"give {value} a unit: s, m, h, d or w", param, ctx)
        return seconds


class _Since(click.ParamType):
    name = "when"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float | datetime:
        try:
            return datetime.fromisoformat(str(value)).astimezone()
        except (ValueError, OverflowError):
            if (seconds := _seconds(value)) is None:
                self.fail(f"{value!r} is neither how long ago, as in 2h, nor a date, as in 2027-01-31", param, ctx)
            return seconds


DURATION, AGE, SINCE = _Duration(), _Age(), _Since()
