"""A relay's trouble as the store keeps it, for other workers and for people."""

from __future__ import annotations

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mailq.jobs.operations import edit_value
from mailq.jobs.store import Store

_PREFIX = "relay:"


class Trouble(Struct, frozen=True, omit_defaults=True):
    reason: str
    since: int
    seen: int  # when it last showed
    paused: bool = False  # it is taken for the relay's; until then, only the mail that met it waits
    down: bool = False  # no connection or login, so any answer to a mail shows that it is over
    alike: str = ""  # the codes of an ordinary refusal that came so often that it is taken for the sender's

    def joined(self, other: Trouble | None) -> Trouble:
        """Both as one spell of trouble, in the words of the later."""
        if not other:
            return self
        late, early = (self, other) if self.seen >= other.seen else (other, self)
        since = min(late.since, early.since)
        return replace(late, since=since, paused=late.paused or early.paused, alike=late.alike or early.alike)


class Shared(Struct, frozen=True, omit_defaults=True):
    trouble: Trouble | None = None
    succeeded_at: int = 0  # these two are kept up only around trouble
    cleared_at: int = 0  # trouble seen until then is over


def troubles(store: Store) -> dict[str, Trouble]:
    """The relays on which mail is held up, by name."""
    shared = {name.removeprefix(_PREFIX): _load(value) for name, value in store.scan(_PREFIX).items()}
    return {name: one.trouble for name, one in shared.items() if one.trouble}


def share(store: Store, name: str, mine: Shared) -> Shared:
    """Merge what this worker knows with what is stored."""

    def merge(value: str | None) -> str | None:
        stored = _load(value)
        if not stored.trouble and not mine.trouble:
            return value
        cleared_at = max(stored.cleared_at, mine.cleared_at)
        trouble = None
        for one in (stored.trouble, mine.trouble):
            if one and one.seen > cleared_at:
                trouble = one.joined(trouble)
        return msgspec.json.encode(Shared(trouble, max(stored.succeeded_at, mine.succeeded_at), cleared_at)).decode()

    return _load(edit_value(store, _PREFIX + name, merge))


def _load(value: str | None) -> Shared:
    return msgspec.json.decode(value or "{}", type=Shared)
