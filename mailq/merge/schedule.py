"""The time that `mailq merge --at` names."""

from __future__ import annotations

from datetime import UTC, datetime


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
