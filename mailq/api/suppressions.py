"""`Suppressions`: the addresses that get no mail."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from mailq.delivery import suppression
from mailq.jobs.operations import PAGE
from mailq.message.address import AddressLike, parse_address, parse_addresses
from mailq.runtime.app import current
from mailq.words import moment


@dataclass(frozen=True, slots=True)
class Suppressed:
    address: str
    reason: str
    since: datetime
    only_unsubscribable: bool = False  # it stops only mail that has an unsubscribe link


class Suppressions:
    """The suppression list. It is checked at delivery, so it also holds for mail that is already queued."""

    @staticmethod
    def add(*addresses: AddressLike | Iterable[AddressLike], reason: str = "added by hand") -> int:
        """Returns how many were new."""
        return suppression.suppress(current().store, parse_addresses(addresses), reason)

    @staticmethod
    def remove(*addresses: AddressLike | Iterable[AddressLike]) -> int:
        """Returns how many were listed."""
        return suppression.lift(current().store, parse_addresses(addresses))

    @staticmethod
    def get(address: AddressLike) -> Suppressed | None:
        found = suppression.look_up(current().store, [parse_address(address).email])
        return next(map(_public, found.values()), None)

    @staticmethod
    def all(prefix: str = "") -> Iterator[Suppressed]:
        """In order of address."""
        store, after = current().store, ""
        while page := suppression.suppressed(store, prefix, after, PAGE):
            yield from map(_public, page)
            after = page[-1].address


def _public(entry: suppression.Suppression) -> Suppressed:
    return Suppressed(entry.address, entry.reason, moment(entry.at), entry.only_unsubscribable)
