"""One snapshot of the whole system. Commands, pages, metrics and alerts all read it, and only format it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mailq.admin.job_details import progress_of
from mailq.deliverability.events.handlers import EVENTS_QUEUE
from mailq.delivery.circuits import OUTAGE, RelayState, relay_states
from mailq.delivery.new_job import circuit_of, is_mail, relay_of
from mailq.jobs.batch_state import batch_info
from mailq.jobs.heartbeat import WorkerInfo, has_worker, workers
from mailq.jobs.hooks import ALERTS_QUEUE
from mailq.jobs.limits import is_limit_lane
from mailq.jobs.pauses import ALL, read_pauses
from mailq.jobs.rate.state import spent_rates
from mailq.jobs.record import STATES, State
from mailq.jobs.store import Head, Query, Store

Counts = Mapping[tuple[str, State], int]

OWN_QUEUES = (ALERTS_QUEUE, EVENTS_QUEUE)  # every worker takes these, and pausing all queues leaves them out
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


class Refusals(NamedTuple):
    """The mails that a relay has not accepted since the last one that any relay did."""

    relay: str
    mails: int  # 0 once its circuit has opened, from when a `Hold` tells of them
    reason: str
    last_at: int
    partly: bool  # it took one for another recipient, which may be only a Bcc to the archive


@dataclass(frozen=True)
class Snapshot:
    where: str
    now: int
    queues: list[QueueStatus]
    all_paused: bool
    paused_batches: list[str]  # those in which jobs wait
    workers: list[WorkerInfo]
    attended: bool  # also by a worker that cron starts now and then
    holds: list[Hold]  # for each relay, the widest first
    stalled: dict[str, int]  # relays that are leaving every connection without an answer, and since when
    refusals: list[Refusals]
    spent_rates: dict[str, int]  # by relay for which mail is due: when MAIL_RATE lets it go
    due_mail: list[Head]
    accepted_at: int  # when a relay last accepted mail, to within a few seconds

    def total(self, *states: State) -> int:
        """Of the user's jobs."""
        return sum(queue.counts[state] for queue in self.queues for state in states if queue.name != ALERTS_QUEUE)

    def is_paused(self, queue: QueueStatus) -> bool:
        return queue.paused or (self.all_paused and queue.name not in OWN_QUEUES)


def take_snapshot(store: Store, counts: Counts | None = None) -> Snapshot:
    """Counting is the costly part, so a caller may bring `counts` that it has cached, or empty ones."""
    counts = store.counts() if counts is None else counts
    (paused, paused_batches), relays, now = read_pauses(store), dict(relay_states.items(store)), store.now()
    lanes = store.lanes()
    heads = _free_to_run(store, lanes, paused_batches)
    due = sorted((head for head in heads if head.due <= now), key=lambda head: -head.due)
    waits = {head.queue: now - head.due for head in due}
    for state in relays.values():
        state.expire(now)
    mail = [head for head in heads if is_mail(head.lane)]
    if any(state.circuits for state in relays.values()):  # a probe is held mail too
        mail += [
            Head(job.queue, job.lane, 0, now) for job in store.find(Query(states=["running"])) if is_mail(job.lane)
        ]
    due_mail = [head for head in due if is_mail(head.lane) and head.queue != ALERTS_QUEUE]
    accepted_at = max((state.accepted_at for state in relays.values()), default=0)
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
        paused_batches=sorted(paused_batches & {head.batch for head in lanes}),
        workers=workers(store),
        attended=has_worker(store),
        holds=sorted(_holds(relays, mail, now), key=lambda hold: (hold.relay, len(hold.mail), hold.since)),
        stalled={name: one.stalled_since for name, one in relays.items() if abs(now - one.stalled_at) < STALL_SHOWN_MS},
        refusals=list(_refusals(store, relays, accepted_at)),
        spent_rates=_awaited(spent_rates(store), relays, due_mail),
        due_mail=due_mail,
        accepted_at=accepted_at,
    )


def _free_to_run(store: Store, lanes: Sequence[Head], paused_batches: set[str]) -> list[Head]:
    """Where jobs wait, except on purpose: in a paused batch, or for their own limits. Nor does a past pause count."""
    heads = [head for head in lanes if head.batch not in paused_batches and not is_limit_lane(head.lane)]
    batches = {head.batch for head in heads if head.batch and head.due <= store.now()}
    resumed = {name: info.resumed for name in batches if (info := batch_info(store, name))}
    return [head._replace(due=max(head.due, resumed.get(head.batch, 0))) for head in heads]


def _refusals(store: Store, relays: Mapping[str, RelayState], accepted_at: int) -> Iterator[Refusals]:
    """Of the usual relays. One tenant's trouble does not say that no mail goes."""
    for name, state in relays.items():
        for circuit in state.circuits.values():
            if state.in_chain and not circuit.mail and circuit.seen >= accepted_at:
                partly = _any_accepted(store, circuit.mails)
                yield Refusals(name, len(circuit.mails), circuit.reason, circuit.seen, partly)


def _any_accepted(store: Store, ids: Sequence[str]) -> bool:
    records = store.find(Query(ids=ids, limit=len(ids))) if ids else []
    return any(progress and progress.having("accepted") for progress in map(progress_of, records))


def _awaited(spent: Mapping[str, int], relays: Mapping[str, RelayState], mail: Sequence[Head]) -> dict[str, int]:
    """Those of the spent rates that some of this mail waits for."""
    wanted = {relay_of(head.lane).lower() for head in mail}
    return {
        name: until
        for name, until in spent.items()
        if name.lower() in wanted or ("" in wanted and relays.get(name, RelayState()).in_chain)
    }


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
