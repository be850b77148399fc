"""When a merge's mail goes: the time that `--at` names, and what a rerun does to a batch's time."""

from __future__ import annotations

from datetime import UTC, datetime

from msgspec.structs import replace

from mailq.admin.batches import is_scheduled, is_untried
from mailq.jobs.batch_members import batch_tag
from mailq.jobs.operations import edit
from mailq.jobs.store import Query, Store


def start_time(text: str) -> datetime:
    """Local time unless it has an offset. It serves as the type of an option."""
    now = datetime.now(UTC)
    if text.strip().lower() == "now":
        return now
    try:
        typed = datetime.fromisoformat(text.strip())
        at = typed.astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f'{text!r} is not a time; write it like "2027-02-01 09:00", or add an offset such as +01:00'
        ) from None
    if not typed.tzinfo and at != typed.replace(fold=1).astimezone():
        raise ValueError(f"the clocks change at {text}, so it is skipped or comes twice; add an offset such as +01:00")
    if at < now:
        raise ValueError(
            f"{text} is in the past: it is now {now.astimezone():%Y-%m-%d %H:%M %Z}. To send at once, say --at now"
        )
    return at


def scheduled_for(store: Store, batch: str) -> int | None:
    """The time for which the batch's mail still waits. A rerun keeps it, so that mending a typo sends nothing early."""
    now = store.now()
    waiting = store.find(Query(tag=batch_tag(batch), states=["waiting"]))
    return min((record.due for record in waiting if is_scheduled(record, now)), default=None)


def reschedule(store: Store, batch: str, due: int) -> int:
    """Move the batch's untried mail to that time. Returns how many mails moved."""
    return len(
        edit(
            store,
            Query(tag=batch_tag(batch), states=["waiting"]),
            lambda record, now: (
                replace(record, due=due) if is_untried(record) and max(record.due, now) != max(due, now) else None
            ),
        )
    )
