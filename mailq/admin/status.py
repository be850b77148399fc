"""One snapshot of the whole system. Commands, pages, metrics and alerts all read it, and only format it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mailq.delivery.circuits import OUTAGE, RelayState, relay_states
from mailq.delivery.new_job import circuit_of, is_mail, relay_of
from mailq.delivery.rate.state import spent_rates
from mailq.jobs.heartbeat import WorkerInfo, has_worker, workers
from mailq.jobs.hooks import ALERTS_QUEUE
from mailq.jobs.pauses import ALL, paused_queues
from mailq.jobs.record import STATES, State
from mailq.jobs.store import Head, Query, Store

Counts = Mapping[tuple[str, State], int]

STALL_SHOWN_MS = 15_000  # after a worker last reported it
FAILOVER_SHOWN_MS = 120_000  # after the failed relay was last tried; while mail comes, that is every minute


class QueueStatus(NamedTuple):
    name: str
    counts: dict[State, int]
    wait_ms: int | None  # of the job that has been due longest
    paused: bool  # by its own name


class Hold(NamedTuple):
    """Mail that a relay's circuit breaker is keeping back."""

    relay: str
    mail: str  # which, such as "mail to example.com"; empty for all
    reason: str
    since: int
    queues: frozenset[str]  # where such mail is waiting
    failover: str  # the relay that delivers meanwhile, if any


@dataclass(frozen=True)
class Snapshot:
    where: str
    now: int
    queues: list[QueueStatus]
    all_paused: bool
    workers: list[WorkerInfo]
    attended: bool  # also by a worker that cron starts now and then
    holds: list[Hold]  # for each relay, the widest first
    stalled: dict[str, int]  # relays that are leaving every connection without an answer, and since when
    spent_rates: dict[str, int]  # by relay: when MAIL_RATE lets mail go again
    due_mail: list[Head]
    accepted_at: int  # when a relay last accepted mail, to within a few seconds

    def total(self, *states: State) -> int:
        """Of the user's jobs."""
        return sum(queue.counts[state] for queue in self.queues for state in states if queue.name != ALERTS_QUEUE)

    def is_paused(self, queue: QueueStatus) -> bool:
        return queue.paused or (self.all_paused and queue.name != ALERTS_QUEUE)


def take_snapshot(store: Store, counts: Counts | None = None) -> Snapshot:
    """Counting is the costly part, so a caller may bring `counts` that it has cached, or empty ones."""
    counts = store.counts() if counts is None else counts
    heads, paused, relays, now = store.lanes(), paused_queues(store), dict(relay_states.items(store)), store.now()
    due = sorted((head for head in heads if head.due <= now), key=lambda head: -head.due)
    waits = {head.queue: now - head.due for head in due}
    for state in relays.values():
        state.expire(now)
    mail = [head for head in heads if is_mail(head.lane)]
    if any(state.circuits for state in relays.values()):  # a probe is held mail too
        mail += [
            Head(job.queue, job.lane, 0, now) for job in store.find(Query(states=["running"])) if is_mail(job.lane)
        ]
    return Snapshot(
        where=store.where,
        now=now,
        queues=[
            QueueStatus(
                name, {state: counts.get((name, state), 0) for state in STATES}, waits.get(name), name in paused
            )
            for name in sorted({*(name for name, _ in counts), *waits, *paused} - {ALL})
        ],
        all_paused=ALL in paused,
        workers=workers(store),
        attended=has_worker(store),
        holds=sorted(_holds(relays, mail, now), key=lambda hold: (hold.relay, len(hold.mail), hold.since)),
        stalled={name: one.stalled_since for name, one in relays.items() if abs(now - one.stalled_at) < STALL_SHOWN_MS},
        spent_rates=spent_rates(store),
        due_mail=[head for head in due if is_mail(head.lane) and head.queue != ALERTS_QUEUE],
        accepted_at=max((state.accepted_at for state in relays.values()), default=0),
    )


def _holds(relays: Mapping[str, RelayState], mail: Sequence[Head], now: int) -> Iterator[Hold]:
    """A circuit counts while mail waits on it, or while another relay is standing in."""
    by_relay: dict[str, list[Head]] = {}
    for head in mail:
        by_relay.setdefault(relay_of(head.lane).lower(), []).append(head)
    chain = {name: state for name, state in relays.items() if state.in_chain}
    for name, state in relays.items():
        own = by_relay.get(name.lower(), [])
        for key, circuit in state.circuits.items():
            others = [other for other in chain if other != name and chain[other].accepted_at >= circuit.since]
            failover = others[0] if others and state.in_chain and circuit.open else ""
            current = not failover or now - circuit.seen < FAILOVER_SHOWN_MS
            heads = own + by_relay.get("", []) if state.in_chain and current else own
            heads = [
                head for head in heads if key in (OUTAGE, circuit_of(head.lane)) and (key != OUTAGE or head.due <= now)
            ]
            if heads or (failover and current and (key == OUTAGE or not circuit.sender)):
                # While no other sender's mail has gone, the trouble is the whole relay's.
                whole = key == OUTAGE or (not circuit.domain and state.all_senders_fail)
                queues = frozenset(head.queue for head in heads)
                yield Hold(name, "" if whole else circuit.mail, circuit.reason, circuit.since, queues, failover)
