"""The ids of the jobs that a question is about, when they are too many for its form.

They are kept in the store, since a web server may give the question and its answer to different processes.
"""

from __future__ import annotations

from mailq.errors import InvalidJob
from mailq.jobs import operations
from mailq.jobs.record import new_token
from mailq.jobs.store import Query, Store, Swap

KEEP_MS = 3_600_000


def save(store: Store, query: Query) -> str:
    """Returns the token by which to load the ids of the jobs that match now."""
    token, expires, sizes = new_token(), store.now() + KEEP_MS, []
    for number, page in enumerate(operations.pages(store, query)):
        store.swap([Swap(_name(token, number), None, " ".join(record.id for record in page), expires)])
        sizes.append(len(page))
    store.swap([Swap(_name(token, "size"), None, f"{len(sizes)} {sum(sizes)}", expires)])
    return token


def count(store: Store, token: str) -> int:
    return int(_read(store, token, "size")[1])


def load(store: Store, token: str) -> list[list[str]]:
    """In pages that are short enough for a query."""
    return [_read(store, token, number) for number in range(int(_read(store, token, "size")[0]))]


def _read(store: Store, token: str, part: int | str) -> list[str]:
    name = _name(token, part)
    if not (value := store.get([name]).get(name)):
        raise InvalidJob("This question has expired, so nothing was done. Go back and ask again.")
    return value.split()


def _name(token: str, part: int | str) -> str:
    return f"asked:{token:.32}:{part}"
