"""Puts back the mail that failed in a run of refusals, once the run has shown that the fault was not its own."""

from __future__ import annotations

import logging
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
    circuits = (relay_states.get(store, relay) or RelayState()).circuits
    settled: set[str] = set()
    for key, circuit in sorted(circuits.items(), key=lambda item: not item[1].sender):
        if ids := [id for id in circuit.mails if circuit.open and id not in settled]:
            # Asked first: a mail that is still running may yet be stored as failed.
            running = {record.id for record in store.find(Query(ids=ids, states=["running"]))}
            if requeued := edit(store, Query(ids=ids, states=["failed"]), partial(_requeued, relay, key)):
                log.warning(
                    "relay %s: %d failed mails are waiting again, since the fault was not theirs", relay, len(requeued)
                )
            settled |= set(ids) - running

    def strike(state: RelayState | None) -> RelayState | None:
        for circuit in state.circuits.values() if state else ():
            circuit.mails = [id for id in circuit.mails if not (circuit.open and id in settled)]
        return state

    relay_states.edit(store, strike, relay)


def _requeued(relay: str, circuit: str, record: Record, now: int) -> Record | None:
    progress = load_progress(record.result) if record.result else None
    if not progress or progress.requeued or is_expired(record, now) or not progress.having("refused", "deferred"):
        return None
    progress.recipients |= {to: Recipient("waiting", reply) for to, reply in progress.having("refused").items()}
    progress.requeued, progress.in_run, progress.rejected, progress.held_at[relay] = True, False, False, now
    lane, attempts = held_lane(record.lane, circuit), max(record.attempts - 1, 0)
    return replace(record, state="waiting", lane=lane, due=now, attempts=attempts, ended=None, result=progress.dump())
