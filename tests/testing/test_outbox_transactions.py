"""The outbox follows the commit or rollback of a `connection=`."""

import asyncio
import sqlite3
from contextlib import closing

import psycopg
import psycopg2
import pytest
import sqlalchemy
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import mailq
from mailq import Mail, Queue


def queue(name, connection, **options):
    return Mail.to(f"{name}@example.org").text("Hi").queue(connection=connection, **options)


def caught(outbox):
    return [mail.to[0].partition("@")[0] for mail in outbox.queued]


@pytest.fixture(params=["sqlite3", "psycopg", "psycopg2", "pymysql", "sqlalchemy"])
def connection(request):
    kind = request.param
    if kind == "sqlite3":
        opened = sqlite3.connect(":memory:")
    elif kind == "sqlalchemy":
        opened = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect()
    elif kind == "pymysql":
        opened = request.getfixturevalue("mysql_server").connect(autocommit=False)
    else:
        opened = {"psycopg": psycopg, "psycopg2": psycopg2}[kind].connect(request.getfixturevalue("postgres_url"))
    with closing(opened):
        yield opened


def test_only_what_is_committed_is_caught(connection, outbox):
    def execute(sql):
        return (getattr(connection, "exec_driver_sql", None) or connection.cursor().execute)(sql)

    queue("dropped", connection)
    connection.rollback()
    job_id = queue("ann", connection)
    assert Queue.job(job_id) is None
    with pytest.raises(AssertionError, match="has not committed"):
        outbox.assert_queued()
    execute("SAVEPOINT one")
    queue("undone", connection)
    execute("ROLLBACK TO SAVEPOINT one")
    queue("bo", connection)
    execute("RELEASE SAVEPOINT one")
    connection.commit()
    queue("never", connection)
    assert caught(outbox) == ["ann", "bo"]
    assert outbox.run() == 2 and Queue.job(job_id).state == "done"


def test_a_commit_is_seen_after_the_connection_has_closed(postgres_url, outbox):
    with psycopg.connect(postgres_url) as connection:
        queue("ann", connection)
    assert Queue.pending_count() == 1


def test_with_no_transaction_it_is_caught_at_once_and_a_key_holds_within_one(outbox):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        queue("ann", connection)
        assert caught(outbox) == ["ann"]
        connection.execute("BEGIN")
        assert queue("bo", connection, key="k") == queue("bo", connection, key="k")
        connection.execute("COMMIT")
    assert caught(outbox) == ["ann", "bo"]


def test_a_session_inside_a_tests_own_transaction_counts_by_its_own_commit(outbox):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    with engine.connect() as outer, outer.begin() as never_committed:
        with orm.Session(outer, join_transaction_mode="create_savepoint") as session:
            with session.begin_nested():
                queue("ann", session)
            with pytest.raises(KeyError), session.begin_nested():
                queue("undone", session)
                raise KeyError
            assert caught(outbox) == []
            session.commit()
            queue("never", session)
        never_committed.rollback()
    assert caught(outbox) == ["ann"]


@pytest.mark.parametrize("kind", ["session", "psycopg", "sqlite3"])
def test_an_awaited_push_is_followed_too(kind, request, outbox):
    task = mailq.job(name="task")(lambda number: None)
    url = kind == "psycopg" and request.getfixturevalue("postgres_url")

    async def main():
        if kind == "session":
            connection = AsyncSession(create_async_engine("sqlite+aiosqlite://", poolclass=sqlalchemy.NullPool))
        else:
            connection = await psycopg.AsyncConnection.connect(url) if url else sqlite3.connect(":memory:")
        for number, end in enumerate([connection.rollback, connection.commit, connection.close]):
            await task.using(connection=connection).apush(number)
            if ending := end():
                await ending

    asyncio.run(main())
    assert [job.data for job in outbox.pushed] == [{"number": 1}]
