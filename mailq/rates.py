"""A rate as people write it, such as `14/s, 50000/day`: for MAIL_RATE, and for a job's `rate_limit`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

DAY_MS = 86_400_000

UNITS_MS = {
    name: milliseconds
    for names, milliseconds in {
        "s sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hrs hour hours": 3_600_000,
        "d day days": DAY_MS,
        "week weeks": 7 * DAY_MS,
        "month months": 31 * DAY_MS,  # the longest, so that no calendar month holds more
    }.items()
    for name in names.split()
}
_LIMIT = re.compile(r"([0-9]{1,12}) ?(?:/|per) ?([0-9]{0,6}) ?([a-z]+)")
_THOUSANDS = re.compile(r"(?<=[0-9])[,_](?=[0-9]{3}(?![0-9]))")


class Limit(NamedTuple):
    recipients: int
    window: int  # milliseconds


def parse_rate(value: Any) -> Any:
    if isinstance(value, tuple) and all(isinstance(item, Limit) for item in value):
        return value
    text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
    limits: dict[int, int] = {}
    for item in filter(str.strip, re.split("[,;]", _THOUSANDS.sub("", text.lower()))):
        match = _LIMIT.fullmatch(" ".join(item.split()))
        if not match or match[3] not in UNITS_MS:
            raise ValueError("write it like 14/s, 30/min, 500/5min or 14/s, 50000/day, in whole recipients")
        recipients, window = int(match[1]), int(match[2] or 1) * UNITS_MS[match[3]]
        if not recipients or not 0 < window <= 366 * DAY_MS:
            raise ValueError("a limit is at least 1 recipient, in a window between a second and a year")
        limits[window] = min(recipients, limits.get(window, recipients))
    if not limits:
        raise ValueError("it names no limit; write it like 14/s, or leave it unset")
    return tuple(Limit(recipients, window) for window, recipients in sorted(limits.items()))
