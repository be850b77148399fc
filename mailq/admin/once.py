"""Makes a request safe to repeat: its first copy acts, and every other gets the same answer."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

from mailq.errors import InvalidJob, StoreError
from mailq.jobs.store import Store, Swap

KEEP_MS = 3_600_000
WAIT_S = 20  # for the answer to the first copy

_UNDER_WAY = "..."


def once(store: Store, request: str, action: Callable[[], str]) -> str:
    """Run `action`, unless a request with this text already has.

    The answer is kept in the store, since a web server may give the copies to different processes.
    """
    name = "action:" + hashlib.sha256(request.encode(errors="replace")).hexdigest()[:32]
    deadline = time.monotonic() + WAIT_S
    while True:
        try:
            if store.swap([Swap(name, None, _UNDER_WAY, store.now() + KEEP_MS)])[0]:
                break
        except StoreError:
            return action()  # a store that is full must still let a person delete
        if (known := store.get([name]).get(name, _UNDER_WAY)) != _UNDER_WAY:
            return known
        if time.monotonic() > deadline:
            raise InvalidJob("That was already started, and has not finished. Go back to see how far it is.")
        time.sleep(0.05)
    answer = None
    try:
        answer = action()
        return answer
    finally:  # after an error there is no answer, so the request may be tried again
        with suppress(StoreError):
            store.swap([Swap(name, _UNDER_WAY, answer, store.now() + KEEP_MS)])
