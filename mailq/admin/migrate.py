"""Makes a store, or brings it to the current format."""

from __future__ import annotations

from mailq.errors import ConfigError, StoreError
from mailq.jobs.store import FORMAT, Store


def migrate(store: Store) -> str:
    store.migrate()
    return f"{store.where} is ready, at format {FORMAT}."


def migration_script(store: Store) -> str:
    """The SQL that `migrate` would run, for a person who has the right to."""
    from mailq.stores.sql.store import SqlStore

    if not isinstance(store, SqlStore):
        raise ConfigError("--sql needs a QUEUE_URL for SQLite, PostgreSQL or MySQL; the other stores have no tables")
    try:
        statements, comment = store.migration_sql(connect=True), f"-- Brings this database to mailq's format {FORMAT}."
    except StoreError:
        statements, comment = (
            store.migration_sql(connect=False),
            "-- For an empty database: this one could not be read.",
        )
    return "\n".join([comment, *(f"{statement};" for statement in statements)])
