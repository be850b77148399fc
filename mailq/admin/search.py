"""Search and paging of jobs. No query here costs more as the store grows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from mailq.delivery.new_job import message_id_tag, recipient_tag, subject_tag, tagged_recipients
from mailq.errors import InvalidMail
from mailq.jobs.record import Record
from mailq.jobs.store import Query, Store
from mailq.message.address import parse_address

PAGE = 50
BY_PREFIX = 100  # matches read for the start of an address, and of a subject
RECENT = 500  # records in which any part of the text is found

_JOB_ID = re.compile(r"[0-9a-f]{32}")


class Found(NamedTuple):
    records: list[Record]
    older: str | None  # the `before` of the next page
    partial: bool = False  # too many began with the words to list them all


def browse(store: Store, query: Query) -> Found:
    return _page(newest(store, replace(query, limit=PAGE + 1)))


def search(store: Store, words: str, before: str | None) -> Found:
    lower, tags = words.lower(), [recipient_tag(as_stored(words)), subject_tag(words)]
    found = [record for record in newest(store, Query(limit=RECENT)) if lower in _text_of(record)]
    partial = False
    for tag in tags:
        by_prefix = store.find(Query(tag_prefix=tag, limit=BY_PREFIX))
        found += by_prefix
        if len(by_prefix) == BY_PREFIX:  # only an exact tag can be paged through to its end
            found += store.find(Query(tag=tag, before=before, limit=PAGE + 1))
            partial |= not all(tag in record.tags for record in by_prefix)
    if ids := _JOB_ID.findall(lower):  # mailq's own Message-ID holds one too
        found += store.find(Query(ids=ids))
    if "@" in words:
        found += store.find(Query(tag=message_id_tag(f"<{words.strip('<>')}>"), before=before, limit=PAGE + 1))
    found += store.find(Query(key=words))
    return _page((record for record in found if not before or record.id < before), partial)


def as_stored(words: str) -> str:
    """A whole address loses its name, and its domain becomes ASCII. Other words stay as they are."""
    with suppress(InvalidMail):
        return parse_address(words.removeprefix("mailto:")).email
    return words


def newest(store: Store, query: Query) -> list[Record]:
    """As `store.find`. Most records are done, so those mark how far back the other states need to be read."""
    if "done" not in query.states or len(query.states) == 1:
        return store.find(query)
    done = store.find(replace(query, states=["done"]))
    after = done[-1].id if len(done) == query.limit else None
    rest = store.find(replace(query, states=[state for state in query.states if state != "done"], after=after))
    return _in_order(done + rest)[: query.limit]


def _text_of(record: Record) -> str:
    return "\n".join([record.label, record.name, record.error or "", *tagged_recipients(record)]).lower()


def _in_order(records: Iterable[Record]) -> list[Record]:
    return sorted({record.id: record for record in records}.values(), key=attrgetter("id"), reverse=True)


def _page(records: Iterable[Record], partial: bool = False) -> Found:
    ordered = _in_order(records)
    return Found(ordered[:PAGE], ordered[PAGE - 1].id if ordered[PAGE:] else None, partial)
