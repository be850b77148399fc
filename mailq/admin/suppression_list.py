"""The suppression list, for addresses as a person types them."""

from __future__ import annotations

from typing import NamedTuple

from mailq.admin.search import PAGE, as_stored
from mailq.delivery.suppression import Suppression, lift, suppress, suppressed
from mailq.jobs.store import Store
from mailq.message.address import split_addresses


class SuppressionPage(NamedTuple):
    entries: list[Suppression]
    more: bool


def find(store: Store, start: str = "", after: str = "") -> SuppressionPage:
    """The addresses that begin with `start`. The last address of a page, as `after`, gives the next."""
    entries = suppressed(store, as_stored(start), after, PAGE + 1)
    return SuppressionPage(entries[:PAGE], len(entries) > PAGE)


def add(store: Store, addresses: str, reason: str) -> int:
    """`addresses` may be several, with commas between them. Returns how many were new."""
    return suppress(store, split_addresses(addresses), reason)


def remove(store: Store, addresses: str) -> int:
    """Returns how many were listed."""
    return lift(store, split_addresses(addresses))
