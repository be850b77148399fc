"""What the store keeps about each batch beside its jobs: that it exists, its pause or cancel, and its callback."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from mailq.errors import InvalidJob
from mailq.jobs.pauses import batch_pauses
from mailq.jobs.record import PENDING, STATES, Record, State
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store
from mailq.strings import plain

CALLBACK_POLL_S = 0.5

_NAME = re.compile(r"\w[\w.-]{0,63}")


class BatchInfo(Struct, frozen=True, omit_defaults=True):
    name: str
    created: int
    paused: bool = False  # not stored here, so that workers read all pauses at once
    resumed: int = 0  # when its pause was last lifted
    pruned: dict[State, int] = {}  # how its deleted jobs had ended
    called_back: bool = False
    due: int = 0  # its time, kept apart from its jobs, which a rerun withdraws and a person may cancel
    revision: int = 0  # goes up when a call writes jobs to it, or a person retries some


class Cancel(Struct, frozen=True):
    """One that waits for running jobs to end. Meanwhile the batch is among the paused, so that none starts again."""

    running: list[str]
    paused: bool = False  # a person has paused the batch since, so that pause is to stay


class Callback(Struct, frozen=True):
    job: Record  # its id is fixed, so adding it twice adds it once
    ready: bool  # false while a call is writing the batch


_infos = SharedValue("batch:", BatchInfo)
_callbacks = SharedValue("batch-callback:", Callback)
cancels = SharedValue("batch-cancel:", Cancel)


def check_batch_name(name: str) -> str:
    if not isinstance(name := plain(name), str) or not _NAME.fullmatch(name):
        raise InvalidJob(f"{name!r:.80} is not a batch name: use 1 to 64 letters, digits, '_', '.' and '-'")
    return str(name)


def batch_info(store: Store, name: str) -> BatchInfo | None:
    info = _infos.get(store, name) if _NAME.fullmatch(name) else None
    return info and replace(info, paused=name in paused_batches(store))


def require_batch(store: Store, name: str) -> BatchInfo:
    if not (info := batch_info(store, check_batch_name(name))):
        raise InvalidJob(f"there is no batch named {name!r}; `mailq batch list` shows the names")
    return info


def all_batches(store: Store) -> list[BatchInfo]:
    """The newest first."""
    paused = paused_batches(store)
    infos = [replace(info, paused=name in paused) for name, info in _infos.items(store)]
    return sorted(infos, key=lambda info: -info.created)


def batch_counts(store: Store, name: str) -> dict[State, int]:
    """For every state. A job that was done or failed is still counted when its record is gone."""
    pruned, counts = require_batch(store, name).pruned, store.batch_counts(name)
    return {state: counts.get(state, 0) + pruned.get(state, 0) for state in STATES}


def paused_batches(store: Store) -> set[str]:
    """Those that a person has paused."""
    names = set(batch_pauses.get(store) or ())
    return names and names - {name for name, cancel in cancels.items(store) if not cancel.paused}


def pause_batch(store: Store, name: str) -> None:
    require_batch(store, name)
    cancels.edit(store, lambda cancel: cancel and replace(cancel, paused=True), name)
    batch_pauses.edit(store, lambda names: sorted({*(names or ()), name}))


def resume_batch(store: Store, name: str) -> None:
    if require_batch(store, name).paused:
        _infos.edit(store, lambda info: info and replace(info, resumed=store.now()), name)
    if not cancels.edit(store, lambda cancel: cancel and replace(cancel, paused=False), name):
        _lift_pause(store, name)


def end_cancel(store: Store, name: str) -> None:
    if cancel := cancels.get(store, name):
        if not cancel.paused:
            _lift_pause(store, name)
        cancels.set(store, None, name)


def _lift_pause(store: Store, name: str) -> None:
    batch_pauses.edit(store, lambda names: [other for other in names or () if other != name] or None)


def revise(store: Store, name: str) -> None:
    _infos.edit(store, lambda info: info and replace(info, revision=info.revision + 1), name)


def begin_writing(store: Store, name: str, due: int = 0) -> None:
    """From now until `end_writing`, a moment at which no job is pending is not the batch's end."""
    _infos.edit(store, lambda info: replace(info or BatchInfo(name, store.now()), due=due), name)
    _callbacks.edit(store, lambda callback: callback and replace(callback, ready=False), name)


def end_writing(store: Store, name: str, then: Record | None, wrote: bool) -> None:
    """`then` takes the place of a callback that still waits. After one was queued, it counts only for new jobs."""

    def change(old: Callback | None) -> Callback | None:
        if old:
            return Callback(replace(then, id=old.job.id) if then else old.job, ready=True)
        return Callback(then, ready=True) if then and (wrote or not require_batch(store, name).called_back) else None

    if wrote:
        revise(store, name)
    _callbacks.edit(store, change, name)


def queue_callbacks(store: Store) -> float:
    """A worker's task: queue the callback of each batch whose jobs have all ended."""
    for name, callback in _callbacks.items(store):
        # Read again last: a rerun that began meanwhile may have withdrawn the jobs that it is about to replace.
        ended = callback.ready and store.batch_counts(name).keys().isdisjoint(PENDING)
        if ended and _callbacks.get(store, name) == callback:
            _queue(store, name, callback)
    return CALLBACK_POLL_S


def _queue(store: Store, name: str, callback: Callback) -> None:
    now = store.now()
    store.add([replace(callback.job, created=now, due=now)], {})
    _infos.edit(store, lambda info: info and replace(info, called_back=True), name)
    _callbacks.edit(store, lambda stored: None if stored == callback else stored, name)


def count_pruned(store: Store, records: Iterable[Record]) -> None:
    """Call it for records that have been deleted."""
    counts = Counter((one.batch, one.state) for one in records if one.state in ("done", "failed") and one.batch)
    for (name, state), jobs in counts.items():
        _add_pruned(store, name, state, jobs)


def _add_pruned(store: Store, name: str, state: State, jobs: int) -> None:
    _infos.edit(
        store, lambda info: info and replace(info, pruned=info.pruned | {state: info.pruned.get(state, 0) + jobs}), name
    )


def forget_batch(store: Store, name: str) -> None:
    _callbacks.set(store, None, name)
    cancels.set(store, None, name)
    _lift_pause(store, name)
    _infos.set(store, None, name)
