"""The suppression list: addresses that get no mail."""

from __future__ import annotations

import hashlib
import shlex
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mailq.errors import InvalidMail
from mailq.jobs.operations import PAGE
from mailq.jobs.record import storable
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store, Swap
from mailq.message.address import AddressLike, parse_address, parse_addresses

_ANY = "suppressed"
_PLAIN = _ANY + ":"
_HASHED = _ANY + "#"  # of people who were forgotten: they stay suppressed, and the list does not name them


class Suppression(Struct, frozen=True, gc=False):
    address: str  # in lower case
    reason: str
    at: int  # milliseconds since 1970
    only_unsubscribable: bool = False  # it stops only mail that has an unsubscribe link

    def explain(self) -> str:
        """Why a mail skipped this address, and the way out."""
        lift = f"mailq suppress remove {'-- ' * self.address.startswith('-')}{shlex.quote(self.address)}"
        scope = " for mail with an unsubscribe link" * self.only_unsubscribable
        return f"skipped, because the address is suppressed{scope} ({self.reason}). To lift that: {lift}"


class _Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    reason: str
    at: Annotated[int, Meta(ge=0, le=253_402_300_799_000)]  # what a datetime can hold
    only_unsubscribable: bool = False


_entries = SharedValue("", _Entry)
_DAMAGED = _Entry("its entry is damaged", 0)  # someone listed the address, so it stays suppressed


def suppress(
    store: Store, addresses: AddressLike | Iterable[AddressLike], reason: str, only_unsubscribable: bool = False
) -> int:
    """Returns how many were new. An entry is replaced only by one that stops more. A bad address lists none."""
    if not isinstance(reason, str):
        raise InvalidMail(f"the reason must be a string, not {type(reason).__name__}")
    entry = _Entry(storable(" ".join(reason.split()), 500), store.now(), only_unsubscribable)
    value, count, rest = msgspec.json.encode(entry).decode(), 0, iter(_normal(addresses))
    while names := [_PLAIN + address for address in islice(rest, PAGE)]:
        added = store.swap([Swap(name, None, value) for name in names])
        listed = [name for name, new in zip(names, added, strict=True) if not (new or only_unsubscribable)]
        narrower = {name: old for name, old in store.get(listed).items() if _load(name, old).only_unsubscribable}
        count += sum(added) + _swap_all(store, (Swap(name, old, value) for name, old in narrower.items()))
    return count


def lift(store: Store, addresses: AddressLike | Iterable[AddressLike]) -> int:
    """Returns how many of them were listed."""
    names = _names(_normal(addresses))
    found = store.get(list(names))
    _swap_all(store, (Swap(name, value, None) for name, value in found.items()))
    return len({names[name] for name in found})


def suppressed(store: Store, prefix: str = "", after: str = "", limit: int = 100) -> list[Suppression]:
    """A page of the list, in order of address. The last address of a page, as `after`, gives the next."""
    prefix, after = storable(prefix.lower(), 300), storable(after.lower(), 300)
    found = store.scan(_PLAIN + prefix, after and _PLAIN + after, limit)
    return [_load(name.removeprefix(_PLAIN), value) for name, value in found.items()]


def look_up(store: Store, emails: Iterable[str]) -> dict[str, Suppression]:
    """Those of these checked addresses that are suppressed, by the address in lower case."""
    first = next(iter(store.scan(_ANY, limit=1)), None)  # hashes sort first, so this tells what is worth asking for
    if first is None:
        return {}
    lower = map(str.lower, emails)
    names = _names(lower) if first.startswith(_HASHED) else {_PLAIN + email: email for email in lower}
    found = [_load(names[name], value) for name, value in store.get(list(names)).items()]
    return {one.address: one for one in sorted(found, key=lambda one: not one.only_unsubscribable)}  # the wider wins


def conceal(store: Store, address: AddressLike) -> bool:
    """Replace the address's entry, if it has one, with one under its hash."""
    email = parse_address(address).email.lower()
    listed = look_up(store, [email]).get(email)
    if listed:
        _entries.set(store, _Entry("forgotten on request", listed.at, listed.only_unsubscribable), _hashed(email))
        _entries.set(store, None, _PLAIN + email)
    return bool(listed)


def _normal(addresses: AddressLike | Iterable[AddressLike]) -> Sequence[str]:
    return sorted({address.email.lower() for address in parse_addresses([addresses])})


def _names(emails: Iterable[str]) -> dict[str, str]:
    return {name: email for email in emails for name in (_PLAIN + email, _hashed(email))}


def _hashed(email: str) -> str:
    return _HASHED + hashlib.sha256(email.encode()).hexdigest()


def _swap_all(store: Store, swaps: Iterable[Swap]) -> int:
    """In short transactions, so that a long list holds up no worker."""
    count, rest = 0, iter(swaps)
    while page := list(islice(rest, PAGE)):
        count += sum(store.swap(page))
    return count


def _load(address: str, value: str) -> Suppression:
    entry = _entries.load(value) or _DAMAGED
    return Suppression(address, entry.reason, entry.at, entry.only_unsubscribable)
