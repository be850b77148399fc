"""`max_running` as the store keeps it: for each limit, the jobs that have a place.

A place needs no lease of its own. It is free once its job is no longer running, so a dead worker's places come back
when its jobs do.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

import msgspec

from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Query, Store, Swap

Holders = dict[str, str]  # by job id, a token that is new each time, so that a place which was taken again is kept

_places = SharedValue("running:", Holders)


def free_places(store: Store, name: str, most: int, ended: Holders) -> int:
    return most - len(_taken(store, _places.get(store, name), most - 1, ended))


def acquire(store: Store, name: str, most: int, wanting: Holders, ended: Holders) -> Holders:
    """Give places to the first jobs that are `wanting`, and free those of the `ended`. Returns who has one now."""

    def change(holders: Holders | None) -> Holders | None:
        others = {id: token for id, token in (holders or {}).items() if id not in wanting}
        others = _taken(store, others, most - len(wanting), ended)
        return others | dict(islice(wanting.items(), max(most - len(others), 0)))

    return _places.edit(store, change, name) or {}


def release(store: Store, ended: Mapping[str, Holders]) -> list[str]:
    """Free places of many limits in one write. Returns the limits for which no other process got in between."""
    stored = store.get([_places.prefix + name for name in ended])
    swaps = []
    for name, jobs in ended.items():
        old = stored.get(_places.prefix + name)
        left = _without(_places.load(old), jobs)
        swaps.append(Swap(_places.prefix + name, old, msgspec.json.encode(left).decode() if left else None))
    changes = [swap for swap in swaps if swap.new != swap.old]
    lost = {swap.name for swap, done in zip(changes, store.swap(changes) if changes else [], strict=True) if not done}
    return [name for name in ended if _places.prefix + name not in lost]


def _taken(store: Store, holders: Holders | None, plenty: int, ended: Holders) -> Holders:
    """The jobs themselves are read only when more than `plenty` seem to have a place."""
    if not (holders := _without(holders, ended)) or len(holders) <= plenty:
        return holders
    running = store.find(Query(ids=list(holders), states=["running"], limit=len(holders)))
    return {record.id: holders[record.id] for record in running}


def _without(holders: Holders | None, ended: Holders) -> Holders:
    return {id: token for id, token in (holders or {}).items() if ended.get(id) != token}
