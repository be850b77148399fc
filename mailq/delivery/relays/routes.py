"""All the relays of one event loop: the chain that ordinary mail tries, and those that mail names."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from mailq.delivery.breaker import Health
from mailq.delivery.relays.relay import Relay, build_relay
from mailq.delivery.relays.storage import Storage
from mailq.drivers.base import DeliveryStatus, Driver, RecipientResult, Submission
from mailq.errors import ConfigError
from mailq.settings import Settings
from mailq.settings.named import DEFAULT, NamedRelay, UnknownRelay, chain, find
from mailq.worker.thread import apart

FRESH = 60.0  # seconds for which a named relay's settings are trusted, and an unused one is kept
FRESH_IN_TROUBLE = 1.0  # its owner may be correcting the password


@dataclass
class _Entry:
    relay: Relay
    source: NamedRelay | None  # None while its settings can't be had
    found_at: float


class Relays:
    def __init__(
        self, settings: Settings, now: Callable[[], int], storage: Storage, stand_in: Driver | None = None
    ) -> None:
        """A `stand_in` takes all mail as it is: no rate holds it back, and it needs no key or token."""
        self._settings, self._now, self._storage, self._stand_in = settings, now, storage, stand_in
        if stand_in:
            self.chain = [Relay(stand_in, settings.mail_connections, Health(DEFAULT, now))]
        else:
            self.chain = [build_relay(named, Health(named.name, now), storage) for named in chain(settings)]
        self._in_chain = {relay.health.name: relay for relay in self.chain}
        self._chosen: set[Relay] = set()  # of the chain, by name
        self._named: dict[str, _Entry] = {}
        self._lookups: dict[str, asyncio.Task[Relay]] = {}
        self._retired: list[Relay] = []

    def __iter__(self) -> Iterator[Relay]:
        return iter({*self.chain, *(entry.relay for entry in self._named.values())})

    def routes(self) -> list[list[Relay]]:
        """Each set of relays that some mail depends on."""
        return [self.chain, *([relay] for relay in self if relay in self._chosen or relay not in self.chain)]

    def connections(self, via: str) -> int:
        """Without waiting for a look-up."""
        if not via:
            return max(relay.connections for relay in self.chain)
        relay = self._in_chain.get(via.lower()) or (via in self._named and self._named[via].relay)
        return relay.connections if relay else self._settings.mail_connections

    async def route(self, via: str) -> list[Relay]:
        """The relays that a mail may go by, in order. Raises `UnknownRelay`."""
        if not via or self._stand_in:
            return self.chain
        if relay := self._in_chain.get(via.lower()):
            self._chosen.add(relay)
            return [relay]
        if entry := self._named.get(via):
            fresh = FRESH_IN_TROUBLE if entry.relay.health.trouble else FRESH
            if time.monotonic() < entry.found_at + fresh or entry.relay.health.paused:
                return [entry.relay]
        if via not in self._lookups:
            self._lookups[via] = asyncio.create_task(self._look_up(via))
            self._lookups[via].add_done_callback(lambda _: self._lookups.pop(via))
        return [await asyncio.shield(self._lookups[via])]

    async def tidy(self) -> None:
        """Close what no mail has asked for lately: an app may have thousands of tenants."""
        for via, entry in list(self._named.items()):
            if time.monotonic() > entry.found_at + 2 * FRESH and not entry.relay.health.trouble:
                self._retired.append(self._named.pop(via).relay)
        done = [relay for relay in self._retired if not relay.in_flight]
        self._retired = [relay for relay in self._retired if relay.in_flight]
        for relay in done:
            await relay.close()

    def withdraw(self) -> None:
        for relay in (*self, *self._retired):
            relay.driver.withdraw()

    async def close(self) -> None:
        for relay in (*self, *self._retired):
            await relay.close()

    async def _look_up(self, via: str) -> Relay:
        await self.tidy()
        old = self._named.get(via)
        source: NamedRelay | None
        try:
            source = await apart(partial(find, self._settings, via))
            if old and source == old.source:
                relay = old.relay
            else:
                health = old.relay.health if old else Health(source.name, self._now)
                relay = build_relay(source, health, self._storage)
        except UnknownRelay:
            if gone := self._named.pop(via, None):
                self._retired.append(gone.relay)
            raise
        except ConfigError as error:
            source, relay = None, Relay(_Unusable(str(error)), 1, old.relay.health if old else Health(via, self._now))
        if old and old.relay is not relay:
            self._retired.append(old.relay)
        self._named[via] = _Entry(relay, source, time.monotonic())
        return relay


class _Unusable:
    """Makes wrong settings the sender's trouble, so that their mail waits and a person is told."""

    where = "nowhere"

    def __init__(self, reason: str) -> None:
        self._fate = RecipientResult(DeliveryStatus.DOWN, reason)

    def submit(self, submission: Submission) -> None:
        submission.finish_all(self._fate)

    def withdraw(self) -> None:
        """Nothing ever waits."""

    async def close(self) -> None:
        """Nothing is open."""
