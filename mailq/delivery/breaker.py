"""Circuit breaker for one relay: learns from each transaction, and says which mail may be tried now."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mailq.delivery.circuits import (
    IN_FLIGHT_MS,
    MAX_CIRCUITS,
    MAX_PAUSE_MS,
    MIN_PAUSE_MS,
    OUTAGE,
    Acceptances,
    Refusal,
    RelayState,
    circuit_keys,
    pauses_others,
    relay_states,
)
from mailq.delivery.policy import Action, Decision, Evidence, decide
from mailq.delivery.progress import Progress
from mailq.drivers.base import DeliveryStatus, RecipientResult, Results, Scope
from mailq.jobs.executor import Capacity
from mailq.jobs.hooks import ALERTS_QUEUE
from mailq.jobs.store import Store
from mailq.threads import to_thread

PROBES = 10  # mails tried at once after a pause; one after an outage
PROBE_WAIT_S = 5.0  # that a probe may keep other mail waiting
SYNC_MS = 5000  # between looks at the store, while nothing is failing
MAX_EVENTS = 5000
STALL_S = 0.05  # an acceptance that the store held up for longer says nothing about that time

OWN_LIMIT_AFTER = 5  # a mail that is throttled this often, while other mail goes, has met a limit of its own

_NO_FAILURE = (DeliveryStatus.ACCEPTED, DeliveryStatus.NOT_SENT, DeliveryStatus.TOO_MANY_RECIPIENTS)
_NO_EVIDENCE = Evidence()

log = logging.getLogger("mailq")


class MailFacts(NamedTuple):
    """What the breaker needs to know of a mail."""

    job_id: str
    sender: str
    queue: str
    priority: int
    created: int

    @property
    def kind(self) -> str:
        return f"{self.sender} {self.queue} {self.priority}"


class Start(NamedTuple):
    """The start of a transaction. Its answer may be read long after, when the relay has changed its mind."""

    at: int
    accepted_at: int  # the last acceptance that was known then


class CircuitBreaker:
    def __init__(self, name: str, now: Callable[[], int], in_chain: bool = True) -> None:
        self.name, self._now, self._in_chain = name, now, in_chain
        self.state = RelayState()
        self.synced_at = 0
        self._events: list[Refusal | Acceptances] = []  # those that the store has yet to hear
        self._failed_at = 0  # in this process
        self._probes: dict[str, tuple[str, float]] = {}  # by job id: the circuit, and when it started

    @property
    def has_open_circuit(self) -> bool:
        return any(circuit.open for circuit in self.state.circuits.values())

    def capacity(self, key: str, wanted: int) -> Capacity:
        """For mail that waits on that circuit: all that is wanted if it is closed, else none or a few probes."""
        key = OUTAGE if OUTAGE in self.state.circuits else key
        if not (circuit := self.state.circuits.get(key)):
            return Capacity(wanted)
        # A new process probes soon, since its settings may be better.
        pause_ms = circuit.pause_ms if self._failed_at else MIN_PAUSE_MS
        if circuit.until:
            asked_ms = circuit.until - circuit.seen
            pause_ms = asked_ms if self._failed_at else min(asked_ms, MAX_PAUSE_MS)
        if 0 < (left_ms := circuit.seen + pause_ms - self._now()) <= 2 * pause_ms:
            return Capacity(0, left_ms / 1000)
        lately = time.monotonic() - PROBE_WAIT_S
        probing = sum(probed == key and started > lately for probed, started in self._probes.values())
        return Capacity(max(min(wanted, (1 if key == OUTAGE else PROBES) - probing), 0), 0.05)

    def admit(self, mail: MailFacts, recipients: Iterable[str]) -> str | None:
        """The circuit on which the mail must wait, or None if it may be tried. Call `finished` after that."""
        circuits, now = self.state.circuits, self._now()
        if not circuits:
            return None
        keys = [OUTAGE]
        if OUTAGE not in circuits:
            keys = []
            for domain in set(map(_domain, recipients)):
                own = [key for key in circuit_keys(mail.sender, domain) if key in circuits]
                if not (covering := [key for key in own if circuits[key].covers(mail.kind, domain, mail.created, now)]):
                    return None
                keys += covering
        if not self.capacity(keys[0], 1).jobs:
            return keys[0]
        self._probes[mail.job_id] = keys[0], time.monotonic()
        return None

    def finished(self, mail: MailFacts) -> None:
        self._probes.pop(mail.job_id, None)

    def circuit_for(self, mail: MailFacts, recipient: str) -> str:
        """The circuit on which a mail that was just held waits."""
        circuits, keys = self.state.circuits, [OUTAGE, *circuit_keys(mail.sender, _domain(recipient))]
        return next((key for key in keys if key in circuits and circuits[key].open), keys[2])

    def start(self) -> Start:
        return Start(self._now(), self.state.accepted_at)

    def observe(
        self,
        mail: MailFacts,
        start: Start,
        results: Results,
        progress: Progress,
        can_wait: bool = True,
        waited_s: float = 0,
    ) -> dict[str, Decision]:
        """Learn from one transaction, and decide for each recipient. Notes in `progress` what the next try needs.

        `send()` can't wait for other mail, so there any acceptance makes the other refusals their recipients' own.
        """
        accepted = [to for to, result in results.items() if result.status is DeliveryStatus.ACCEPTED]
        failed = {to: one for to, one in results.items() if one.status not in _NO_FAILURE}
        domains = set(map(_domain, accepted))
        # A relay that takes only local mail accepts mailq's alerts and a Bcc to the archive, so those prove little.
        proof = bool(accepted) and mail.queue != ALERTS_QUEUE and (not failed or len(domains) > 1)
        at = self._now() - (round(waited_s * 1000) if waited_s > STALL_S else 0)
        for domain in domains:
            self._record_acceptance(mail.sender if proof else "", domain, at)
        decisions = {to: Decision(decide(one, _NO_EVIDENCE), one) for to, one in results.items() if to not in failed}
        if not failed:
            return decisions
        for to, result in failed.items():
            decisions[to] = self._decide_failure(mail, start, _domain(to), result, progress, proof, domains)
        self._note(progress, [decisions[to] for to in failed])
        return _without_later_evidence(decisions) if accepted and not can_wait else decisions

    async def sync(self, store: Store, stalled: bool = False, force: bool = False) -> None:
        """Tell the store what this worker has seen, and learn what others have."""
        now = self._now()
        if (
            not (force or stalled or self._events or self.state.circuits or self.state.requeue)
            and abs(now - self.synced_at) < SYNC_MS
        ):
            return
        events, self._events = self._events, []

        def merge(state: RelayState | None) -> RelayState | None:
            state = state or RelayState()
            state.expire(now)
            had_circuits, stored_at = bool(state.circuits), state.accepted_at
            for event in events:
                state.apply(event)
            if stalled and abs(now - state.stalled_at) >= SYNC_MS:
                state.stalled_since = state.stalled_since if now - state.stalled_at < 3 * SYNC_MS else now
                state.stalled_at = now
            if not had_circuits and not state.circuits and state.accepted_at < stored_at + SYNC_MS:
                state.accepted_at = stored_at  # not worth a write
            if state == RelayState(in_chain=state.in_chain):
                return None
            state.in_chain = self._in_chain
            return state

        try:
            state = await to_thread(relay_states.edit, store, merge, self.name) or RelayState()
        except BaseException:
            self._events[:0] = events
            raise
        for event in self._events:
            state.apply(event)
        state.accepted_at = max(state.accepted_at, min(self.state.accepted_at, self._now()))
        self.state, self.synced_at = state, now

    def _decide_failure(
        self,
        mail: MailFacts,
        start: Start,
        domain: str,
        result: RecipientResult,
        progress: Progress,
        proof: bool,
        seen: set[str],
    ) -> Decision:
        """`seen` has the domains that this transaction has already given evidence about."""
        held_at = progress.held_at.get(self.name, 0) if result.code in progress.codes else 0
        others_went = 0 < held_at <= start.accepted_at and result.scope is not Scope.RELAY
        if result.status is DeliveryStatus.THROTTLED and others_went and progress.passed_over >= OWN_LIMIT_AFTER:
            result = result._replace(status=DeliveryStatus.DEFERRED, scope=Scope.RECIPIENT)
        own_fault = others_went and self._is_own_fault(mail, domain, result, held_at, progress.in_run)
        if not own_fault and domain not in seen:
            seen.add(domain)
            refusal = Refusal(start.at, self._now(), mail.job_id, mail.kind, mail.sender, domain, result, proof)
            self._record_refusal(refusal)
        overtaken = start.accepted_at < held_at <= self.state.accepted_at  # the relay recovered during this try
        circuit_open = overtaken or (not own_fault and self._opened_at(mail, domain, result) is not None)
        return Decision(decide(result, Evidence(circuit_open, relay_works=others_went or proof)), result)

    def _is_own_fault(self, mail: MailFacts, domain: str, result: RecipientResult, held_at: int, in_run: bool) -> bool:
        """For a mail that fails again after other mail went. If it was held in a run, its refusal still counts
        toward the next one, or one acceptance under a rolling quota would fail a whole backlog.
        """
        if not pauses_others(result):
            return True
        opened_at = self._opened_at(mail, domain, result)
        still_in_its_run = opened_at is not None and opened_at <= held_at + IN_FLIGHT_MS
        return result.status is not DeliveryStatus.THROTTLED and not in_run and not still_in_its_run

    def _note(self, progress: Progress, failures: list[Decision]) -> None:
        codes, now = sorted({result.code for _, result in failures})[:10], self._now()
        if set(codes).isdisjoint(progress.codes):  # other trouble than last time
            progress.held_at.pop(self.name, None)
            progress.in_run, progress.passed_over = False, 0
        if any(action is Action.HOLD and result.scope is not Scope.RELAY for action, result in failures):
            progress.passed_over += 0 < progress.tried_at <= self.state.accepted_at
            progress.held_at.setdefault(self.name, now + 1)
            progress.in_run |= self.has_open_circuit and not progress.requeued
        elif any(action is Action.RETRY for action, _ in failures) and progress.passed_over < OWN_LIMIT_AFTER:
            progress.held_at.pop(self.name, None)
        progress.codes, progress.tried_at = codes, now + 1

    def _opened_at(self, mail: MailFacts, domain: str, result: RecipientResult) -> int | None:
        """The start of the oldest open circuit that could explain this result."""
        circuits = filter(None, map(self.state.circuits.get, circuit_keys(mail.sender, domain)))
        starts = [one.since for one in circuits if one.open and not (one.domain and result.scope is Scope.RECIPIENT)]
        return min(starts, default=None)

    def _record_acceptance(self, sender: str, domain: str, at: int) -> None:
        was_open = self.state.circuits and self.has_open_circuit
        self.state.accept(sender, domain, at)
        if not self._events or not isinstance(last := self._events[-1], Acceptances) or len(last.at) > MAX_EVENTS:
            self._append(last := Acceptances({}))
        last.at[sender, domain] = max(at, last.at.get((sender, domain), 0))
        if was_open and not self.has_open_circuit:
            log.info("relay %s: sending again", self.name)

    def _record_refusal(self, refusal: Refusal) -> None:
        was_open = {key for key, circuit in self.state.circuits.items() if circuit.open}
        self.state.apply(refusal)
        if len(self.state.ended) > MAX_CIRCUITS:  # where nothing calls `sync`
            self.state.expire(refusal.at)
        self._append(refusal)
        self._failed_at = refusal.at
        if opened := [one for key, one in self.state.circuits.items() if one.open and key not in was_open]:
            widest = min(opened, key=lambda one: (bool(one.domain), bool(one.sender)))
            log.warning("relay %s: %s: %s", self.name, widest.describe(), widest.reason)

    def _append(self, event: Refusal | Acceptances) -> None:
        self._events.append(event)
        del self._events[:-MAX_EVENTS]  # send() never tells a store


def _without_later_evidence(decisions: dict[str, Decision]) -> dict[str, Decision]:
    return {to: Decision(decide(result, Evidence(relay_works=True)), result) for to, (_, result) in decisions.items()}


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()
