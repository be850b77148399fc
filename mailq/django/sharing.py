"""What follows from keeping the queue in one of Django's databases."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from django.db import connections

from mailq.app import App, current
from mailq.django.database import store_url
from mailq.django.sandbox import under_test
from mailq.errors import ConfigError

_SQLITE = "sqlite:///"

_known: WeakKeyDictionary[App, dict[str, bool]] = WeakKeyDictionary()


def holds_store(app: App, connection: Any) -> bool:
    known = _known.setdefault(app, {})
    if connection.alias not in known:
        theirs, ours = store_url(connection) or "", app.settings.store_url
        if theirs.startswith(_SQLITE) and ours.startswith("sqlite"):  # one file has many spellings
            paths = unquote(theirs.removeprefix(_SQLITE)), app.store.where.removeprefix(_SQLITE)
            theirs, ours = map(os.path.realpath, paths)
        known[connection.alias] = theirs == ours
    return known[connection.alias]


def wait_for_sqlite(connection: Any, **kwargs: Any) -> None:
    """Make `atomic()` wait for a worker's write. By default it fails at once, if it has read before it writes."""
    chosen = "transaction_mode" in connection.settings_dict["OPTIONS"]
    if connection.vendor == "sqlite" and not chosen and _is_shared(connection):
        connection.transaction_mode = "IMMEDIATE"


def create_tables(using: str, **kwargs: Any) -> None:
    """At `migrate`, which has the right to, and before any transaction of the app's can be in the way."""
    if not connections[using].in_atomic_block and _is_shared(connections[using]):
        current().store.lanes()  # any use makes them


def _is_shared(connection: Any) -> bool:
    with suppress(ConfigError):  # the system check reports it
        return not under_test() and holds_store(current(), connection)
    return False
