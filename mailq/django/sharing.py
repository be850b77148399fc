"""Support for keeping the queue in one of Django's databases."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from django.db import connections

from mailq.django.database import store_url
from mailq.django.sandbox import under_test
from mailq.errors import ConfigError
from mailq.runtime.app import App, current

SPILL_PAGES = 50_000  # 200 MB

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


def share_sqlite(connection: Any, **kwargs: Any) -> None:
    """Make `atomic()` take turns with mailq's own connections."""
    if connection.vendor != "sqlite" or not _is_shared(connection):
        return
    # By default it fails at once beside a worker's write, if it has read before it writes.
    if "transaction_mode" not in connection.settings_dict["OPTIONS"]:
        connection.transaction_mode = "IMMEDIATE"
    # Without WAL, a transaction that spills to the file locks out every reader, such as a send() inside it.
    connection.connection.execute(f"PRAGMA cache_spill = {SPILL_PAGES}")


def create_tables(using: str, **kwargs: Any) -> None:
    """At `migrate`, which has the right to, and before any transaction of the app's can be in the way."""
    if not connections[using].in_atomic_block and _is_shared(connections[using]):
        current().store.lanes()  # any use makes them


def _is_shared(connection: Any) -> bool:
    with suppress(ConfigError):  # the system check reports it
        return not under_test() and holds_store(current(), connection)
    return False
