"""Puts back the mail that failed in a run of refusals, once the run has shown that the fault was not its own."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from mailq.delivery.circuits import RelayState, relay_states
from mailq.delivery.new_job import held_lane
from mailq.delivery.progress import Recipient, load_progress
from mailq.jobs.operations import edit
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.jobs.transitions import is_expired

log = logging.getLogger("mailq")


def requeue_failed(store: Store, relay: str) -> None:
    circuits = (relay_states.get(store, relay) or RelayState()).requeue
    ids = list(circuits)
    # Asked first: a mail that is still running may yet be stored as failed.
    running = {record.id for record in store.find(Query(ids=ids, states=["running"], limit=len(ids) + 1))}
    if requeued := edit(store, Query(ids=ids, states=["failed"]), partial(_requeued, relay, circuits)):
        log.warning("relay %s: %d failed mails are waiting again, since the fault was not theirs", relay, len(requeued))

    def strike(state: RelayState | None) -> RelayState | None:
        if state:
            state.requeue = {id: key for id, key in state.requeue.items() if id in running or id not in circuits}
        return state

    relay_states.edit(store, strike, relay)


def _requeued(relay: str, circuits: Mapping[str, str], record: Record, now: int) -> Record | None:
    progress = load_progress(record.result) if record.result else None
    if not progress or progress.requeued or is_expired(record, now) or not progress.having("refused", "deferred"):
        return None
    progress.recipients |= {to: Recipient("waiting", reply) for to, reply in progress.having("refused").items()}
    progress.requeued, progress.in_run, progress.rejected, progress.held_at[relay] = True, False, False, now
    lane, attempts = held_lane(record.lane, circuits[record.id]), max(record.attempts - 1, 0)
    return replace(record, state="waiting", lane=lane, due=now, attempts=attempts, ended=None, result=progress.dump())
