"""When a recurring job is due."""

from __future__ import annotations

from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from mailq.errors import InvalidJob

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule(NamedTuple):
    line: str
    zone: tzinfo

    def __str__(self) -> str:
        return f"{self.line} {self.zone}"

    def after(self, now: int) -> int:
        """The first tick after that moment. Both are in milliseconds."""
        from cronsim import CronSim

        ticks = CronSim(self.line, datetime.fromtimestamp(now // 1000, self.zone))
        # In the hour that the clocks repeat, the next tick by the wall clock may be one that has passed.
        return next(tick for moment in ticks if (tick := int(moment.timestamp()) * 1000) > now)


def parse_schedule(line: str, timezone: str | tzinfo | None) -> Schedule:
    from cronsim import CronSim, CronSimError

    if not isinstance(line, str):
        raise InvalidJob(f"schedule must be a cron line, such as '0 9 * * *', not {line!r:.60}")
    schedule = Schedule(_SHORTHANDS.get(line.strip().lower(), " ".join(line.split())), _zone(timezone))
    try:
        next(CronSim(schedule.line, datetime.now(schedule.zone)))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it never comes round"
        raise InvalidJob(f"schedule {line!r:.80}: {reason}. Write minute, hour, day, month and weekday") from None
    return schedule


def _zone(timezone: str | tzinfo | None) -> tzinfo:
    from zoneinfo import ZoneInfo

    if timezone is None or timezone == "UTC":
        return UTC
    try:
        return timezone if isinstance(timezone, tzinfo) else ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError):
        raise InvalidJob(f"timezone {timezone!r:.60} is not known here; use a name like 'Europe/Paris'") from None
