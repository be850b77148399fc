"""The queues and batches that a person has paused. Every worker honours them."""

from __future__ import annotations

from mailq.jobs.options import check_queue_name
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store

ALL = "*"
_paused = SharedValue("paused", list[str])
batch_pauses = SharedValue("paused-batches", list[str])


def paused_queues(store: Store) -> set[str]:
    """Their names; `ALL` stands for every queue."""
    return set(_paused.get(store) or ())


def read_pauses(store: Store) -> tuple[set[str], set[str]]:
    """The paused queues and the paused batches, in one round trip."""
    values = store.get([_paused.prefix, batch_pauses.prefix])
    queues, batches = (set(kind.load(values.get(kind.prefix)) or ()) for kind in (_paused, batch_pauses))
    return queues, batches


def pause(store: Store, queue: str) -> None:
    name = ALL if queue == ALL else check_queue_name(queue)
    _paused.edit(store, lambda names: sorted({*(names or ()), name}))


def lift(store: Store, name: str) -> None:
    """Lift that one pause. For `ALL`, queues that were paused by name stay paused."""
    _paused.edit(store, lambda names: [other for other in names or () if other != name] or None)


def resume(store: Store, queue: str) -> None:
    """Lift the pause of that name. Resuming `ALL` lifts every pause."""
    _paused.edit(store, lambda names: [name for name in names or () if queue not in (name, ALL)] or None)
