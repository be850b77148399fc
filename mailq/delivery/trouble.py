"""A relay's trouble as the store keeps it, for other workers and for people."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from mailq.jobs.operations import edit_value
from mailq.jobs.store import Store

_PREFIX = "relay:"


class Trouble(Struct, frozen=True, omit_defaults=True):
    reason: str
    since: int
    seen: int  # when it last showed
    alike: str = ""  # the codes of an ordinary refusal that came so often that it is taken for the sender's


class Shared(Struct, frozen=True, omit_defaults=True):
    trouble: Trouble | None = None
    succeeded_at: int = 0  # kept up only around trouble


def troubles(store: Store) -> dict[str, Trouble]:
    """The relays on which sending is paused, by name."""
    shared = {name.removeprefix(_PREFIX): _load(value) for name, value in store.scan(_PREFIX).items()}
    return {name: one.trouble for name, one in shared.items() if one.trouble}


def share(store: Store, name: str, mine: Shared, dismissed: int) -> Shared:
    """Merge what this worker knows with what is stored. Trouble seen up to `dismissed` was one mail's own."""

    def merge(value: str | None) -> str | None:
        stored = _load(value)
        succeeded_at = max(stored.succeeded_at, mine.succeeded_at)
        live = [one for one in (stored.trouble, mine.trouble) if one and one.seen > max(succeeded_at, dismissed)]
        if not live and not stored.trouble and not mine.trouble:
            return value
        trouble = None
        if live:
            latest = max(live, key=lambda one: one.seen)
            alike = latest.alike or live[0].alike
            trouble = Trouble(latest.reason, min(one.since for one in live), latest.seen, alike)
        return msgspec.json.encode(Shared(trouble, succeeded_at)).decode()

    return _load(edit_value(store, _PREFIX + name, merge))


def _load(value: str | None) -> Shared:
    return msgspec.json.decode(value or "{}", type=Shared)
