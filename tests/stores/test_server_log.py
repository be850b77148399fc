"""PostgreSQL logs each statement that fails, and its log is read by more people than the tables are."""

import asyncio
from contextlib import ExitStack, closing

import psycopg2
import pytest
import sqlalchemy
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import create_async_engine

from mailq import Job, Mail, Queue, StoreError
from mailq.jobs.store import Query, Swap
from mailq.runtime.app import current
from tests.support.servers import PgBouncer

PRIVATE = "confidential"
MAIL = Mail.to(f"{PRIVATE}@example.org").subject(PRIVATE).text(PRIVATE).attach(PRIVATE.encode(), name="a.bin")


@pytest.fixture(params=["direct", "pgbouncer"])
def server(request, site, postgres_server, postgres_url):
    """After the test, no log may have the private word, as text or as a bytea's hex."""
    log, database = postgres_server.folder / "log", postgres_url.rpartition("/")[2]
    start = log.stat().st_size
    with ExitStack() as stack:
        server = stack.enter_context(PgBouncer(postgres_server)) if request.param == "pgbouncer" else postgres_server
        site.set(QUEUE_URL=f"{server.url(database)}?read_timeout=1")
        yield server, database, lambda: log.read_bytes()[start:].decode()
        written = (log if server is postgres_server else server.folder / "log").read_bytes()
        written = (b"" if server is postgres_server else written) + log.read_bytes()[start:]
        assert PRIVATE not in written.decode() and PRIVATE.encode().hex() not in written.decode()


def test_mailqs_own_statements(server):
    server, database, logged = server
    store = current().store
    MAIL.queue()
    (record,) = store.find(Query())
    ended = replace(record, state="failed", ended=5, error=PRIVATE, result=f'"{PRIVATE}"')
    assert store.update([replace(ended, token="stale")], "t", durable=True) == {record.id}
    with closing(server.connect(database)) as other:
        other.execute("LOCK mailq_jobs, mailq_values IN EXCLUSIVE MODE")
        swap = Swap(PRIVATE, None, PRIVATE)
        for write in (MAIL.queue, lambda: store.update([ended], "t", durable=True), lambda: store.swap([swap])):
            with pytest.raises(StoreError, match="waited too long"):
                write()
    assert logged().count("lock timeout") == 3


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "asyncpg"])
def test_statements_on_the_apps_connection(server, driver):
    server, database, logged = server
    url, hurry = server.url(database), "SET LOCAL lock_timeout = 20"

    async def with_asyncpg():
        engine = create_async_engine(url.replace("://", "+asyncpg://"), poolclass=sqlalchemy.NullPool)
        async with engine.connect() as connection:
            await connection.execute(sqlalchemy.text(hurry))
            await MAIL.aqueue(connection=connection, key="k")

    def with_driver():
        with closing(psycopg2.connect(url) if driver == "psycopg2" else server.connect(database)) as connection:
            connection.cursor().execute(hurry)
            MAIL.queue(connection=connection, key="k")

    with closing(server.connect(database)) as other:
        MAIL.queue(connection=other, key="k")
        with pytest.raises(StoreError, match="lock timeout"):
            asyncio.run(with_asyncpg()) if driver == "asyncpg" else with_driver()
    assert "INSERT INTO mailq_jobs" in logged()


def test_text_that_the_server_cant_hold_is_not_sent_to_it(server):
    """Its error would quote the text."""

    class Awkward(Job):
        def handle(self, data):
            if data["fail"]:
                raise ValueError(f"{PRIVATE}\0\udc80")
            return f"{PRIVATE}\0"

    ids = [Queue.push(Awkward, {"fail": fail, "text": f"{PRIVATE}\0"}, max_attempts=1) for fail in (True, False)]
    Queue.work_all()
    assert [Queue.job(id).state for id in ids] == ["failed", "done"]
