"""The failure policy: what becomes of a recipient, given the driver's result and what other mail has shown."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

from mailq.drivers.base import DeliveryStatus, RecipientResult, Scope

MAX_UNKNOWN_TRIES = 3  # for a recipient who may have a copy
# Before each retry of a deferred mail, unless the settings say otherwise. They add up to three days.
DEFAULT_BACKOFF_S = (300, 600, 1200, 2400, 3600, 7200, *[14400] * 17)


class Action(IntEnum):
    DONE = auto()
    RETRY = auto()  # after the next back-off; uses an attempt
    FAIL = auto()
    HOLD = auto()  # try the next relay, or wait until the circuit breaker lets it go; uses no attempt
    RELEASE = auto()  # it was not tried, and keeps its place


class Evidence(NamedTuple):
    """What the circuit breaker knows about one recipient of one mail."""

    circuit_open: bool = False  # so much mail like it has failed in a row that the fault is not this mail's
    relay_works: bool = False  # the relay accepted another of its recipients, or other mail since this one was held


class Decision(NamedTuple):
    action: Action
    result: RecipientResult


def decide(result: RecipientResult, evidence: Evidence) -> Action:
    status = result.status
    if status is DeliveryStatus.ACCEPTED:
        return Action.DONE
    if status in (DeliveryStatus.NOT_SENT, DeliveryStatus.TOO_MANY_RECIPIENTS):
        return Action.RELEASE
    if status is DeliveryStatus.UNKNOWN:  # every further try may be another copy
        return Action.RETRY
    if status is DeliveryStatus.THROTTLED or result.scope is Scope.RELAY or evidence.circuit_open:
        return Action.HOLD
    if result.scope is Scope.AMBIGUOUS and not evidence.relay_works:
        return Action.HOLD
    return Action.FAIL if status is DeliveryStatus.REFUSED else Action.RETRY
