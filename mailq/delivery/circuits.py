"""A relay's circuits, as the store keeps them for all workers: the runs of failures with no acceptance between.

A failure counts toward four circuits: its sender's, its domain's, that of both together, and the whole relay's.
An acceptance closes the same four. So the circuit that stays open is the one at whose scope the trouble lies.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from mailq.drivers.base import DeliveryStatus, RecipientResult, Scope
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store
from mailq.rates import DAY_MS

RUN_MAILS, RUN_DOMAINS = 5, 3  # this many failures over this many domains open a sender's or a relay's circuit
RUN_ALIKE = 10  # more refusals alike than this open a domain's
TRIED_DOMAINS = 20  # until this many have failed, mail to another domain is tried although the circuit is open
MAX_CIRCUITS = 200
MAX_KINDS = 20
MAX_MAILS = 50
MAX_REQUEUE = 2000
KIND_REFUSALS = 3  # before mail of one sender, queue and priority waits untried
IN_FLIGHT_MS = 1000
MIN_PAUSE_MS, MAX_PAUSE_MS = 1000, 60_000

OUTAGE = "outage"  # the key of the circuit for a relay that can't be reached or logged in to


class Refusal(NamedTuple):
    """One mail was not accepted for one domain."""

    started: int
    at: int
    job_id: str
    kind: str
    sender: str
    domain: str
    result: RecipientResult
    relay_works: bool  # the same transaction showed that


class Acceptances(NamedTuple):
    at: dict[tuple[str, str], int]  # by sender and domain. With no sender, it proves nothing beyond that domain


class Circuit(Struct, omit_defaults=True):
    sender: str = ""  # empty for every sender
    domain: str = ""  # empty for every domain
    since: int = 0
    seen: int = 0
    until: int = 0  # when the relay asked to be tried again, if it did
    open: bool = False
    reason: str = ""
    code: str = ""
    mails: list[str] = []  # job ids, until it opens
    domains: list[str] = []
    # For mail of each sender, queue and priority: when it last failed, and how often.
    kinds: dict[str, tuple[int, int]] = {}

    @property
    def pause_ms(self) -> int:
        """Between probes. It doubles, since it is as long as the trouble has lasted."""
        return min(self.seen - self.since + MIN_PAUSE_MS, MAX_PAUSE_MS)

    @property
    def mail(self) -> str:
        """Which mail it is for, in words. Empty for all."""
        scope = f"{self.sender and ' from '}{self.sender}{self.domain and ' to '}{self.domain}"
        return scope and f"mail{scope}"

    def describe(self) -> str:
        return f"{self.mail} is held" if self.mail else "sending is paused"

    def add(self, refusal: Refusal) -> None:
        result, throttled = refusal.result, refusal.result.status is DeliveryStatus.THROTTLED
        if self.domain and not self.open and result.code != self.code:
            self.mails = []
        self.mails = [*dict.fromkeys([*self.mails, refusal.job_id])][:MAX_MAILS]
        self.domains = [*dict.fromkeys([*self.domains, refusal.domain])][:TRIED_DOMAINS]
        if pauses_others(result):
            count = self.kinds.pop(refusal.kind, (0, 0))[1] + (KIND_REFUSALS if throttled else 1)
            self.kinds = dict([*self.kinds.items(), (refusal.kind, (refusal.at, count))][-MAX_KINDS:])
        self.seen, self.code, self.reason = max(self.seen, refusal.at), result.code, result.describe()[:500]
        if result.scope is Scope.RELAY:
            self.open, self.mails, self.domains, self.kinds = True, [], [], {}
            self.until = refusal.at + math.ceil(result.retry_after_s * 1000) if result.retry_after_s else 0
        elif self.domain:
            self.open |= throttled or len(self.mails) > RUN_ALIKE
        else:
            self.open |= len(self.domains) >= RUN_DOMAINS and (throttled or len(self.mails) >= RUN_MAILS)

    def covers(self, kind: str, domain: str, created: int, now: int) -> bool:
        """Whether such a mail should wait. One that is unlike those that failed, or is newer, is worth a try."""
        tried = domain in self.domains or len(self.domains) >= TRIED_DOMAINS
        failed_at, count = self.kinds.get(kind, (0, 0))
        return self.open and tried and count >= KIND_REFUSALS and failed_at >= min(created, now - MIN_PAUSE_MS)


class EndedRun(Struct, omit_defaults=True):
    """What is kept of a circuit for a while after it has closed, for refusals that are reported late."""

    seen: int = 0  # when it closed
    mails: list[str] = []  # that failed, if it did not open
    open_span: tuple[int, int] | None = None  # the start and end of the last run that opened it

    def overlaps(self, refusal: Refusal) -> bool:
        """The margins are for answers that were on their way."""
        span = self.open_span
        return bool(span and span[0] - IN_FLIGHT_MS <= refusal.at and refusal.started < span[1] + IN_FLIGHT_MS)

    def leads_to(self, later: Circuit) -> bool:
        """The acceptance between the two may be of a mail that was already on its way when the trouble began."""
        return later.since < self.seen + IN_FLIGHT_MS


class RelayState(Struct, omit_defaults=True):
    circuits: dict[str, Circuit] = {}
    requeue: dict[str, str] = {}  # by job id, the circuit whose run it was in: it goes back if it has failed
    ended: dict[str, EndedRun] = {}
    accepted_at: int = 0
    stalled_at: int = 0  # when a worker last found all its connections waiting for an answer
    stalled_since: int = 0
    in_chain: bool = True  # False if it takes only mail that names it

    @property
    def all_senders_fail(self) -> bool:
        return any(circuit.open and not circuit.mail for circuit in self.circuits.values())

    def apply(self, event: Refusal | Acceptances) -> None:
        if isinstance(event, Acceptances):
            for (sender, domain), at in event.at.items():
                self.accept(sender, domain, at)
            return
        if event.result.scope is Scope.RELAY:
            self.circuits.setdefault(OUTAGE, Circuit(since=event.at)).add(event)
            return
        self._close([OUTAGE], event.at)
        for key, (sender, domain) in circuit_keys(event.sender, event.domain).items():
            if pauses_others(event.result) if domain else not event.relay_works:
                self._add(key, Circuit(sender, domain, event.at), event)
        while len(self.circuits) > MAX_CIRCUITS:
            del self.circuits[min(self.circuits, key=lambda key: (self.circuits[key].open, self.circuits[key].seen))]

    def accept(self, sender: str, domain: str, at: int) -> None:
        if sender:
            self.accepted_at = max(self.accepted_at, at)
        if self.circuits:
            own = [key for key, one in self.circuits.items() if one.domain == domain and not sender]
            self._close([OUTAGE, *(circuit_keys(sender, domain) if sender else own)], at)

    def expire(self, now: int) -> None:
        """Forget what is a day old, and what a wrong clock put in the future."""
        future = now + MAX_PAUSE_MS
        self.circuits = {
            key: one
            for key, one in self.circuits.items()
            if now - DAY_MS < (one.seen if one.open else one.since) and one.seen < future
        }
        recent = [(key, run) for key, run in self.ended.items() if abs(now - run.seen) < MAX_PAUSE_MS]
        self.ended = dict(sorted(recent, key=lambda item: item[1].seen)[-MAX_CIRCUITS:])
        if self.accepted_at >= future:
            self.accepted_at = 0

    def _add(self, key: str, new: Circuit, refusal: Refusal) -> None:
        """Another worker may have failed this mail before it heard that the circuit was open, or even closed again."""
        last = self.ended.get(key) or EndedRun()
        mails = [refusal.job_id] * last.overlaps(refusal)
        if not mails or refusal.at >= last.seen:
            (circuit := self.circuits.setdefault(key, new)).add(refusal)
            if circuit.open:
                same_run = last.mails if last.leads_to(circuit) else []
                mails, circuit.mails = [*mails, *circuit.mails, *same_run], []
        if mails and len(self.requeue) < MAX_REQUEUE:
            self.requeue = dict.fromkeys(mails, key) | self.requeue

    def _close(self, keys: Iterable[str], at: int) -> None:
        for key in keys:
            if key in self.circuits and self.circuits[key].seen <= at:
                circuit, last = self.circuits.pop(key), self.ended.get(key) or EndedRun()
                mails = [*last.mails, *circuit.mails][-MAX_MAILS:] if last.leads_to(circuit) else circuit.mails
                span = last.open_span
                if circuit.open:  # two workers may each report a part of one run
                    span = min(span[0], circuit.since) if span and last.leads_to(circuit) else circuit.since, at
                self.ended[key] = EndedRun(at, mails, span)


relay_states = SharedValue("relay:", RelayState, keep_ms=DAY_MS)


def prune_relay_states(store: Store) -> float:
    """Delete the states that say nothing any more, such as those of format 1. Returns when to do so again."""
    for name, state in list(relay_states.items(store)):
        if not state.circuits and store.now() - state.accepted_at > DAY_MS:
            relay_states.edit(
                store, lambda found: found if found and (found.circuits or found.stalled_at) else None, name
            )
    return DAY_MS / 1000


def circuit_keys(sender: str, domain: str) -> dict[str, tuple[str, str]]:
    """The four circuits of such a mail, in the order in which it prefers to wait on them."""
    scopes = (sender, ""), (sender, domain), ("", domain), ("", "")
    return {f"{zlib.crc32(' '.join(scope).encode()):08x}": scope for scope in scopes}


def pauses_others(result: RecipientResult) -> bool:
    """Whether untried mail may wait because of it. Unknown mailboxes and greylisting are normal answers."""
    return (
        result.scope is Scope.AMBIGUOUS
        or result.status is DeliveryStatus.THROTTLED
        or (result.status is DeliveryStatus.REFUSED and result.scope is not Scope.RECIPIENT)
    )
