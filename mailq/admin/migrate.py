"""Migration: makes a store, or brings it to the current format."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from mailq.errors import ConfigError, MailqError
from mailq.jobs.store import FORMAT, Store
from mailq.stores.sql import schema
from mailq.stores.sql.address import parse_url
from mailq.stores.sql.dialects import BY_SCHEME, POSTGRES
from mailq.stores.sql.store import SqlStore


def migrate(store: Store) -> str:
    store.migrate()
    return f"{store.where} is ready, at format {FORMAT}."


def migration_script(url: str, open_store: Callable[[], Store]) -> str:
    """The SQL that `migrate` would run, for a person who has the right to."""
    if not (dialect := BY_SCHEME.get(url.partition(":")[0].partition("+")[0].lower())):
        raise ConfigError("--sql needs a QUEUE_URL for SQLite, PostgreSQL or MySQL; the other stores have no tables")
    try:
        found = cast(SqlStore, open_store()).stored_format()
        comment = f"-- Brings {f'a database of format {found}' if found else 'an empty database'} to format {FORMAT}."
    except MailqError:
        found, comment = None, "-- For an empty database, since the one in QUEUE_URL could not be read."
    schema.check_version(found or 0, "the store")
    statements = list(schema.statements(dialect, found))
    if statements and dialect is POSTGRES and (path := parse_url(url).search_path):
        statements.insert(0, f"SET search_path = {path}")
    return "\n".join([comment, *(f"{statement};" for statement in statements)])
