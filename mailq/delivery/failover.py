"""Passes a mail down its route of relays. Only the sender's trouble moves it on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from mailq.delivery.mailer import RATE_LIMITED
from mailq.delivery.relays.relay import Relay
from mailq.drivers.base import SENDER_TROUBLE, Results


async def fail_over(
    route: list[Relay], waiting: list[str], send: Callable[[Relay, list[str]], Awaitable[Results]]
) -> tuple[Results, Relay]:
    """The fates, and the last relay that gave any. `send` gives none to pass a relay by."""
    if len(route) > 1:
        route = sorted(route, key=lambda relay: relay.busy_recovering)
    results, last = await send(route[0], waiting), route[0]
    for relay in route[1:]:
        if results:
            # One that waits for the rate of a relay in trouble need not: that relay may never take it.
            ailing = last.health.trouble is not None
            waiting = [
                to for to in waiting if results[to].kind in SENDER_TROUBLE or (ailing and results[to] == RATE_LIMITED)
            ]
        if not waiting:
            break
        outcome = await send(relay, waiting)
        # The trouble stays on record unless this relay did better, so that the mail comes back no sooner.
        if outcome := {to: result for to, result in outcome.items() if result != RATE_LIMITED or to not in results}:
            results, last = results | outcome, relay
    return results, last
