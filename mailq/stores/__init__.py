"""The stores, and the one place that picks among them."""

from __future__ import annotations

import re
from pathlib import Path

from mailq.errors import ConfigError
from mailq.jobs.store import Store
from mailq.stores.sql.dialects import BY_SCHEME, MYSQL, POSTGRES


def is_add_only(url: str) -> bool:
    """Whether that store takes new jobs and does nothing else."""
    return url[:4].lower() == "sqs:"


def open_store(url: str, home: Path, file_mode: int) -> Store:
    """The store that `url` names. It connects, and is made, on first use."""
    scheme = url.partition("://")[0].partition("+")[0].lower()
    if scheme == "sqlite":
        from mailq.stores.sql.sqlite import open_sqlite

        return open_sqlite(url, home, file_mode)
    if BY_SCHEME.get(scheme) is POSTGRES:
        from mailq.stores.sql.postgres import open_postgres

        return open_postgres(url)
    if BY_SCHEME.get(scheme) is MYSQL:
        from mailq.stores.sql.mysql import open_mysql

        return open_mysql(url)
    if scheme in ("redis", "rediss", "valkey", "valkeys", "unix"):
        from mailq.stores.redis import open_redis

        return open_redis(url)
    if scheme == "file":
        from mailq.stores.files import open_files

        return open_files(url, home, file_mode)
    if is_add_only(url):
        from mailq.stores.sqs.store import SqsStore

        return SqsStore(url)
    if not re.match(r"[\w.:+-]+://", url):  # what comes before :// is shown, so it must be no more than a name
        raise ConfigError("QUEUE_URL must start with sqlite:///, postgresql://, mysql://, redis://, file:// or sqs://")
    from mailq.plugins import load_plugin

    # myapp.stores:MyStore://address, or the scheme that a package's entry point has.
    name = url.partition("://")[0]
    store: Store = load_plugin("mailq.stores", name, "QUEUE_URL", "sqlite, postgresql, mysql, redis, file, sqs")(url)
    return store
