"""As in production: each flush takes 2 ms longer, and a store's server is a millisecond away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import catalog
from benchmarks.measures import crowd, drain, noops, single
from benchmarks.row import Row
from benchmarks.rows.mail import FAR

SQLITE, POSTGRES, MARIADB, REDIS = (
    peer.in_production() for peer in (catalog.MAILQ, catalog.MAILQ_POSTGRES, catalog.MAILQ_MARIADB, catalog.MAILQ_REDIS)
)
HUEY, PGQUEUER, POST_OFFICE, BULLMQ = (
    peer.in_production() for peer in (catalog.HUEY, catalog.PGQUEUER, catalog.POST_OFFICE, catalog.BULLMQ)
)


def rows() -> Iterator[Row]:
    for who, shape, must in (("16 threads", (1, 16), 5), ("8 processes", (8, 1), 4)):
        ours, theirs = (crowd(peer, *shape)["calls"] for peer in (SQLITE, HUEY))
        yield Row(f"`queue()` from {who}, SQLite", "calls/s", ours, HUEY.name, theirs, must)
    yield Row("Drain W1, SQLite", "mails/s", drain(SQLITE)["drain"], POST_OFFICE.name, drain(POST_OFFICE)["drain"], 2)
    limit = drain(catalog.RAW, FAR)["drain"]

    # No peer runs on MariaDB, so it stands beside those on PostgreSQL, and has no targets of its own.
    for name, store, held in (("PostgreSQL", POSTGRES, True), ("MariaDB", MARIADB, False)):
        one, theirs = (single(peer)["median_us"] / 1000 for peer in (store, PGQUEUER))
        rows = [
            Row(f"One `queue()`, {name}", "ms", one, PGQUEUER.name, theirs, 0.9, lower_is_better=True),
            Row(
                f"`queue()` from 16 threads, {name}",
                "calls/s",
                crowd(store, 1, 16)["calls"],
                POST_OFFICE.name,
                crowd(POST_OFFICE, 1, 16)["calls"],
                1.5,
            ),
            Row(f"`queue_many`, {name}", "mails/s", drain(store)["bulk"], PGQUEUER.name, drain(PGQUEUER)["bulk"], 1),
            Row(
                f"Drain W1, {name}", "mails/s", drain(store)["drain"], POST_OFFICE.name, drain(POST_OFFICE)["drain"], 2
            ),
            Row(f"Drain W1 at 20 ms, {name}", "mails/s", drain(store, FAR)["drain"], catalog.RAW.name, limit, 0.9),
            Row(f"No-op jobs, {name}", "jobs/s", noops(store)["jobs"], PGQUEUER.name, noops(PGQUEUER)["jobs"], 2),
        ]
        yield from (row if held else replace(row, must=None) for row in rows)

    yield Row("Drain W1, Redis", "mails/s", drain(REDIS)["drain"], BULLMQ.name, drain(BULLMQ)["drain"], 1.5)
    yield Row("Drain W1 at 20 ms, Redis", "mails/s", drain(REDIS, FAR)["drain"], catalog.RAW.name, limit, 0.82)
    yield Row("No-op jobs, Redis", "jobs/s", noops(REDIS)["jobs"], BULLMQ.name, noops(BULLMQ)["jobs"], 2)
