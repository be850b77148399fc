"""The queues that a person has paused. Every worker honours them."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from mailq.jobs.operations import edit_value
from mailq.jobs.options import check_queue_name
from mailq.jobs.store import Store

ALL = "*"
_NAME = "paused"


def paused_queues(store: Store) -> set[str]:
    """Their names; `ALL` stands for every queue."""
    return _load(store.get([_NAME]).get(_NAME))


def pause(store: Store, queue: str) -> None:
    name = queue if queue == ALL else check_queue_name(queue)
    _edit(store, lambda paused: paused | {name})


def resume(store: Store, queue: str) -> None:
    """Lift the pause of that name. Resuming `ALL` lifts every pause."""
    _edit(store, lambda paused: set() if queue == ALL else paused - {queue})


def _edit(store: Store, change: Callable[[set[str]], set[str]]) -> None:
    def edited(value: str | None) -> str | None:
        paused = change(_load(value))
        return msgspec.json.encode(sorted(paused)).decode() if paused else None

    edit_value(store, _NAME, edited)


def _load(value: str | None) -> set[str]:
    return msgspec.json.decode(value or "[]", type=set[str])
