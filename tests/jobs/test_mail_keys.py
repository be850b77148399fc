"""`queue(key=)` when another job holds the key."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from unittest import mock

import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from mailq import InvalidMail, Mail, Queue, StoreError
from mailq.runtime.app import current

ANN, BO, TYPO = "ann@example.org", "bo@example.org", "typo@example.org"
INVOICE = Mail().subject("Invoice").text("Due").attach(b"%PDF", "a.pdf")


@pytest.fixture
def fail(smtp):
    """Makes a mail that reached Ann, and failed for the other address."""
    smtp.script = lambda visit, verb, argument: "550 5.1.1 no such user" if argument == TYPO else None

    def fail(key="k"):
        job_id = INVOICE.to(ANN, TYPO).queue(key=key)
        Queue.work_all()
        assert Queue.job(job_id).state == "failed"
        smtp.arrivals.clear()
        return job_id

    return fail


def test_the_same_recipients_are_a_repeat_and_others_are_refused(store_url, smtp):
    first = INVOICE.to(ANN, BO).queue(key="k")
    for state in ("waiting", "done"):
        assert Mail.to(BO.upper()).bcc(f"Ann <{ANN}>").text("Other words").queue(key="k") == first
        for others in ([ANN], [ANN, BO, TYPO], [TYPO]):
            with pytest.raises(InvalidMail, match=f"job {first}, a mail to other recipients that is {state}"):
                INVOICE.to(others).queue(key="k")
        Queue.work_all()
    assert (smtp.recipients, len(Queue.jobs())) == ([ANN, BO], 1)


def test_a_failed_mail_gives_way_and_nobody_gets_a_second_copy(store_url, smtp, fail):
    old = fail()
    assert INVOICE.to(ANN, TYPO).queue(key="k") == old
    mended = INVOICE.to("Ann@example.org", BO)
    new = mended.queue(key="k")
    assert (Queue.job(old).state, mended.queue(key="k")) == ("cancelled", new)
    Queue.work_all()
    (arrival,) = smtp.arrivals
    assert (arrival.recipients, Queue.job(new).state) == ([BO], "done")
    assert next(arrival.message.iter_attachments()).get_content() == b"%PDF"


def test_if_everyone_has_a_copy_nothing_is_sent(smtp, fail):
    fail()
    new = INVOICE.to(ANN).queue(key="k")
    Queue.work_all()
    assert (smtp.arrivals, Queue.job(new).state) == ([], "done")


def test_recipients_that_cant_be_compared_are_a_repeat(site, smtp):
    @dataclass
    class Other:
        pass

    holders = [Queue.push(Other(), key="0"), INVOICE.to(ANN, BO).queue(key="1")]
    site.run("forget", BO)
    assert [INVOICE.to(ANN, BO).queue(key=key) for key in "01"] == holders


def test_a_new_key_costs_no_look_up():
    with mock.patch.object(current().store, "find", side_effect=AssertionError):
        INVOICE.to(ANN).queue(key="k")
    assert Queue.pending_count() == 1


@pytest.mark.parametrize("others", [[BO] * 4, [f"user{n}@example.org" for n in range(4)]], ids=["same", "different"])
def test_of_racing_calls_one_wins(store_url, smtp, fail, others):
    fail()
    start = threading.Barrier(len(others))

    def queue(other):
        start.wait()
        try:
            return INVOICE.to(ANN, other).queue(key="k"), other
        except InvalidMail:
            return None

    with ThreadPoolExecutor(len(others)) as threads:
        answers = list(filter(None, threads.map(queue, others)))
    ((job_id, winner),) = set(answers)
    assert len(answers) == others.count(winner)
    Queue.work_all()
    assert (smtp.recipients, Queue.job(job_id).state) == ([winner], "done")


def test_a_call_that_comes_while_another_replaces_the_holder_sends_no_second_copy(site, smtp, fail):
    site.set(QUEUE_URL="file://queue")
    fail()
    store, mended, rivals = current().store, INVOICE.to(ANN, BO), []

    def rival_then_replace(*arguments, replace=store.replace):
        del store.replace
        rivals.append(mended.queue(key="k"))
        return replace(*arguments)

    store.replace = rival_then_replace
    assert [mended.queue(key="k")] == rivals
    Queue.work_all()
    assert smtp.recipients == [BO]


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def connection(request, site):
    url = request.getfixturevalue(f"{request.param}_url")
    site.set(QUEUE_URL=url)
    Queue.pending_count()
    if request.param == "sqlite":
        opened = sqlite3.connect(url.removeprefix("sqlite:///"))
    else:
        server = request.getfixturevalue(f"{request.param}_server")
        opened = server.connect(database=url.rpartition("/")[2], autocommit=False)
    with closing(opened):
        yield opened


def test_the_failed_mail_stays_if_the_new_one_cant_be_written(connection, fail):
    old, mended = fail(), INVOICE.to(ANN, BO)
    for given in (None, connection):
        with mock.patch("mailq.stores.sql.blobs.keep", side_effect=StoreError("full")), pytest.raises(StoreError):
            mended.queue(key="k", connection=given)
        connection.commit()
        assert [(job.id, job.state, job.key) for job in Queue.jobs()] == [(old, "failed", "k")]


def test_in_the_callers_transaction(connection, smtp, fail):
    def queue(*to, key="k"):
        return INVOICE.to(to).queue(key=key, connection=connection)

    old = fail()
    for end, state in ((connection.rollback, "failed"), (connection.commit, "cancelled")):
        new, fresh = queue(ANN, BO), queue("cy@example.org", key="fresh")
        assert new != old
        assert (queue(ANN, BO), queue("cy@example.org", key="fresh")) == (new, fresh)
        for key in ("k", "fresh"):
            with pytest.raises(InvalidMail, match="other recipients"):
                queue(ANN, TYPO, key=key)
        end()
        assert Queue.job(old).state == state
    Queue.work_all()
    assert sorted(smtp.recipients) == [BO, "cy@example.org"]


@pytest.mark.parametrize("connection", ["postgres", "mysql"], indirect=True)
def test_a_holder_that_is_newer_than_the_transactions_snapshot(connection, smtp, fail):
    cursor = connection.cursor()
    cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    cursor.execute("SELECT * FROM mailq_jobs")
    old, waiting = fail(), INVOICE.to(ANN).queue(key="waiting", delay=60)
    assert INVOICE.to(ANN).queue(key="waiting", connection=connection) == waiting
    with pytest.raises(InvalidMail, match="other recipients"):
        INVOICE.to(BO).queue(key="waiting", connection=connection)
    mended = INVOICE.to(ANN, BO)
    try:
        assert mended.queue(key="k", connection=connection) != old
    except StoreError as error:  # only some servers let a transaction write a row that its snapshot lacks
        assert "transaction" in str(error)
        connection.rollback()
    new = mended.queue(key="k", connection=connection)
    assert mended.queue(key="k", connection=connection) == new
    connection.commit()
    Queue.work_all()
    assert (Queue.job(old).state, smtp.recipients) == ("cancelled", [BO])


def test_on_an_async_connection(site, smtp, fail):
    site.set(QUEUE_URL="sqlite:///app.sqlite3")
    fail()

    async def mend():
        engine = create_async_engine("sqlite+aiosqlite:///app.sqlite3")
        async with engine.begin() as connection:
            await INVOICE.to(ANN, BO).aqueue(key="k", connection=connection)
        await engine.dispose()

    asyncio.run(mend())
    Queue.work_all()
    assert smtp.recipients == [BO]
