"""The queues that a person has paused. Every worker honours them."""

from __future__ import annotations

from mailq.jobs.options import check_queue_name
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store

ALL = "*"
_paused = SharedValue("paused", list[str])


def paused_queues(store: Store) -> set[str]:
    """Their names; `ALL` stands for every queue."""
    return set(_paused.get(store) or ())


def pause(store: Store, queue: str) -> None:
    name = ALL if queue == ALL else check_queue_name(queue)
    _paused.edit(store, lambda names: sorted({*(names or ()), name}))


def resume(store: Store, queue: str) -> None:
    """Lift the pause of that name. Resuming `ALL` lifts every pause."""
    _paused.edit(store, lambda names: [name for name in names or () if queue not in (name, ALL)] or None)
