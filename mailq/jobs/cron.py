"""When a recurring job is due."""

from __future__ import annotations

from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from msgspec import Struct

from mailq.errors import InvalidJob
from mailq.jobs import integration
from mailq.jobs.shared import SharedValue

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule(NamedTuple):
    line: str
    own_zone: tzinfo | None

    @property
    def zone(self) -> tzinfo:
        """The framework is asked late, since a job may be defined before it has started."""
        return self.own_zone or _zone(integration.active.default_timezone())

    def __str__(self) -> str:
        return f"{self.line} {self.zone}"

    def after(self, now: int) -> int:
        """The first tick after that moment. Both are in milliseconds."""
        from cronsim import CronSim

        ticks = CronSim(self.line, datetime.fromtimestamp(now // 1000, self.zone))
        # In the hour that the clocks repeat, the next tick by the wall clock may be one that has passed.
        return next(tick for moment in ticks if (tick := int(moment.timestamp()) * 1000) > now)


class NextRun(Struct, frozen=True):
    """What workers store for a recurring job."""

    schedule: str  # the line and its zone
    tick: int

    def line_and_zone(self) -> tuple[str, str]:
        line, _, zone = self.schedule.rpartition(" ")
        return line, zone


next_runs = SharedValue("cron:", NextRun)


def parse_schedule(line: str, timezone: str | tzinfo | None) -> Schedule:
    from cronsim import CronSim, CronSimError

    if not isinstance(line, str):
        raise InvalidJob(f"schedule must be a cron line, such as '0 9 * * *', not {line!r:.60}")
    zone = None if timezone is None else _zone(timezone)
    schedule = Schedule(_SHORTHANDS.get(line.strip().lower(), " ".join(line.split())), zone)
    try:
        next(CronSim(schedule.line, datetime.now(zone or UTC)))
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
