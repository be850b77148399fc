"""`max_running` as the store keeps it: for each limit, the jobs that have a place.

A place needs no lease of its own. It is free once its job is no longer running, so a dead worker's places come back
when its jobs do.
"""

from __future__ import annotations

from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Query, Store

Holders = dict[str, str]  # by job id, a token that is new each time, so that a place which was taken again is kept

_places = SharedValue("running:", Holders)


def free_places(store: Store, name: str, most: int, ended: Holders) -> int:
    return most - len(_taken(store, _places.get(store, name), most, ended))


def acquire(store: Store, name: str, most: int, job_id: str, token: str, ended: Holders) -> bool:
    """Give the job a place if there is one, and free those of the jobs that have `ended`."""

    def change(holders: Holders | None) -> Holders | None:
        others = _taken(store, {id: one for id, one in (holders or {}).items() if id != job_id}, most, ended)
        return others | {job_id: token} if len(others) < most else others

    return job_id in (_places.edit(store, change, name) or ())


def release(store: Store, name: str, ended: Holders) -> None:
    _places.edit(store, lambda holders: _without(holders, ended) or None, name)


def _taken(store: Store, holders: Holders | None, most: int, ended: Holders) -> Holders:
    """The jobs themselves are read only when there seems to be no place."""
    if len(holders := _without(holders, ended)) < most:
        return holders
    running = store.find(Query(ids=list(holders), states=["running"], limit=len(holders)))
    return {record.id: holders[record.id] for record in running}


def _without(holders: Holders | None, ended: Holders) -> Holders:
    return {id: token for id, token in (holders or {}).items() if ended.get(id) != token}
