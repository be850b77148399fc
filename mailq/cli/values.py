"""Lengths of time and moments, as people type them. Each function serves as the type of an option."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime

_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d{1,10}(?:\.\d*)?|\.\d+) ?([smhdw]?)")
_CENTURY_S = 100 * 365 * 86400


def _seconds(text: object) -> float | None:
    match = _DURATION.fullmatch(str(text).strip().lower())
    return min(float(match[1]) * _UNITS_S[match[2]], _CENTURY_S) if match else None


def duration(text: str) -> float:
    if (seconds := _seconds(text)) is None:
        raise ValueError(f"{text!r} is not a length of time, such as 90 (seconds), 15m, 2h or 7d")
    return seconds


def age(text: str) -> float:
    """A bare number could be meant as days, and taken as seconds would delete far too much."""
    if (seconds := duration(text)) and not text.strip()[-1].isalpha():
        raise ValueError(f"give {text} a unit: s, m, h, d or w")
    return seconds


def when(text: str) -> float | datetime:
    """How long ago, or a date in local time."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    if (seconds := _seconds(text)) is None:
        raise ValueError(f"{text!r} is neither how long ago, as in 2h, nor a date, as in 2027-01-31")
    return seconds
