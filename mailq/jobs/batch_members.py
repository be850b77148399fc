"""Who is in a batch. A job says so in its tags; for one that is deleted, a shared value keeps the same hashes."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Literal

from msgspec import Struct

from mailq.jobs.record import BATCH, Record, new_id
from mailq.jobs.shared import SharedValue
from mailq.jobs.store import Store

_MEMBER = "member:"

Status = Literal[
    "waiting",
    "cancelled",
    "running",
    "done",
    "failed",
    "partial",  # waiting or cancelled, after it did some of its work
    "tried",  # cancelled after an attempt, and deleted since, so what that attempt did is not known
    "adopted",  # a job from outside the batch, whose own record tells its state
]


class Member(Struct, frozen=True, array_like=True, gc=False):
    id: str
    content: str  # a hash
    targets: tuple[str, ...]  # hashes of whom or what it is for
    status: Status = "waiting"


_pages = SharedValue("batch-members:", list[Member])  # under NAME:PAGE, since a value for each would be slow


def target_hash(target: str) -> str:
    return hashlib.sha256(target.encode()).hexdigest()[:20]


def batch_tag(name: str) -> str:
    return BATCH + name


def member_tags(name: str, member: Member) -> tuple[str, ...]:
    return batch_tag(name), *[f"{_MEMBER}{member.content}:{target}" for target in member.targets or [""]]


def member_of(record: Record, status: Status) -> Member:
    pairs = [tag.removeprefix(_MEMBER).partition(":") for tag in record.tags if tag.startswith(_MEMBER)]
    return Member(record.id, pairs[0][0] if pairs else "", tuple([pair[2] for pair in pairs if pair[2]]), status)


def remember(store: Store, records: Iterable[Record]) -> None:
    """Call before deleting records, so that a rerun does not repeat their work. One that never ran leaves its batch."""
    members = defaultdict(list)
    for record in records:
        if name := record.batch:
            if record.state == "done" or record.state == "failed":
                members[name].append(member_of(record, record.state))
            elif record.result or record.lost:
                members[name].append(member_of(record, "tried"))
    for name, page in members.items():
        store_members(store, name, page)


def store_members(store: Store, name: str, members: Sequence[Member]) -> None:
    if members:
        _pages.set(store, list(members), f"{name}:{new_id()}")


def stored_members(store: Store, name: str) -> Iterator[Member]:
    """Oldest first."""
    return (member for _, page in _pages.items(store, f"{name}:") for member in page)


def drop_all_members(store: Store, name: str) -> None:
    for key, _ in _pages.items(store, f"{name}:"):
        _pages.set(store, None, key)


def drop_members(store: Store, name: str, ids: Set[str]) -> None:
    for key, page in _pages.items(store, f"{name}:"):
        if any(member.id in ids for member in page):
            _pages.edit(store, lambda old: [member for member in old or () if member.id not in ids] or None, key)
