"""On a database server, what workers and dashboards ask most often costs the same however many jobs there are."""

import pytest
from msgspec.structs import replace

from mailq.jobs.record import Record, new_id
from mailq.jobs.store import Query
from mailq.stores import open_store
from mailq.stores.sql.server import SqlServer, run

JOBS = 3000  # of each kind
BLOB = "b" * 64

ROWS_READ = {
    "postgres": """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'mailq%'""",
    "mysql": "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' OR Variable_name = 'Handler_icp_attempts'",
}


def job(**fields):
    id = new_id()
    return Record(**{"id": id, "name": "Job", "payload": b"{}", "key": id, "tags": ("all", id), "due": 1, **fields})


@pytest.mark.parametrize("statistics", ["none", "stale", "fresh"])
@pytest.mark.parametrize("kind", ROWS_READ)
def test_no_operation_reads_many_more_rows_than_it_needs(request, site, monkeypatch, kind, statistics):
    url, server = request.getfixturevalue(f"{kind}_url"), request.getfixturevalue(f"{kind}_server")
    store, database = open_store(url, site.home, 0o600), url.rpartition("/")[2]
    analyze = "ANALYZE" if kind == "postgres" else "ANALYZE TABLE mailq_jobs, mailq_tags, mailq_payloads"
    store.add([failed := job(state="failed", ended=1), job(state="done", ended=1)], {})
    if statistics == "stale":
        server.sql(analyze, database)
    for _ in range(2):  # so that any plan which is kept was made for a tiny table
        store.add([job(), job(due=2)], {})
        early = [replace(one, state="done", ended=1) for one in store.claim("default", "", 10, 1000)]
        store.update(early, "t", durable=False)
    never, ids = store.now() * 2, []
    for fields in ({"blobs": (BLOB,)}, {"due": never, "priority": 1}, {"state": "done", "ended": 50, "queue": "old"}):
        ids += store.add([job(**fields) for _ in range(JOBS)], {BLOB: b"data"})
    if statistics == "fresh":
        server.sql(analyze, database)

    once, costs = SqlServer._once, []

    def measured(self, work):
        def counting(connection):
            # PostgreSQL resets its counts between transactions, at most once a second.
            run(connection, "SELECT pg_stat_force_next_flush()" if kind == "postgres" else "SELECT 1")
            before = sum(int(row[-1]) for row in run(connection, ROWS_READ[kind]))
            result = work(connection)
            costs.append(sum(int(row[-1]) for row in run(connection, ROWS_READ[kind])) - before)
            return result

        return once(self, counting)

    monkeypatch.setattr(SqlServer, "_once", measured)

    def cheap(operation, *arguments, **options):
        costs.clear()
        result = operation(*arguments, **options)
        assert 0 < sum(costs) < JOBS / 5, f"{operation.__name__} {arguments}"
        return result

    assert len(cheap(store.lanes)) == 2
    claimed = cheap(store.claim, "default", "", 10, 1000)
    done = [replace(one, state="done", ended=100 + n) for n, one in enumerate(claimed)]
    assert cheap(store.update, done[:5], "t", durable=False) == set()
    for fields in (
        {},
        {"states": ["failed"]},
        {"states": ["waiting"], "before": ids[100]},
        {"states": ["running"], "lease_before": never},
        {"queue": "default", "states": ["done"]},
        {"queue": "default", "states": ["waiting"], "before": ids[100]},
        {"ids": [failed.id, claimed[0].id], "payloads": True},
        {"key": failed.key},
        {"tag": failed.id},
        {"tag": "all"},
        {"tag_prefix": failed.id[:3]},
    ):
        assert cheap(store.find, Query(limit=10, **fields))
    assert cheap(store.counts, ["running", "failed"]) == {("default", "running"): 5, ("default", "failed"): 1}
    assert cheap(store.counts, ended=(100, 200)) == {("default", "done"): 5}
    assert cheap(store.blob, BLOB) == b"data"
    assert cheap(store.add, [job(key=failed.key)], {}) == [failed.id]
    assert cheap(store.delete, claimed[5:]) == 5
    store.close()
