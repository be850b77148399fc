import json
import os
import signal
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailq import Job, Mail, Queue, StoreError, Suppressions
from mailq.jobs.operations import edit, payload_of
from mailq.jobs.store import Query
from mailq.runtime import intake
from mailq.runtime.app import current
from mailq.stores.sqs.client import Received
from tests.support.seeded import SCALE, seeded
from tests.support.waiting import wait_until

# A worker that stops where the next call would delete a message, and says so.
STALLING_WORKER = """
    import time
    from mailq.stores.sqs.client import SqsQueue

    def delete(self, messages):
        if messages:
            print("about to delete", flush=True)
            time.sleep(60)

    SqsQueue.delete = delete
"""


@pytest.fixture(autouse=True)
def no_long_poll(monkeypatch):
    monkeypatch.setattr(intake, "SHORT_WAIT_S", 0)  # moto is never wrongly empty


def hello(to="ann@example.com"):
    return Mail.to(to).subject("Hello").text("Hi")


def bounce(message_id):
    return {
        "eventType": "Bounce",
        "bounce": {
            "bounceType": "Permanent",
            "bounceSubType": "General",
            "timestamp": "2027-01-04T10:00:00.000Z",
            "bouncedRecipients": [{"emailAddress": "ann@example.com", "diagnosticCode": "smtp; 550 5.1.1 no user"}],
        },
        "mail": {
            "messageId": "0100",
            "headers": [{"name": "Message-ID", "value": message_id}],
        },
    }


def become_worker(site, sqs, store_url=None):
    site.set(QUEUE_URL=store_url, QUEUE_INTAKE=sqs.url)


def move_all(sqs):
    """Without running any job. Returns those that were announced as failing."""
    failing = []
    task = intake.Intake(current().store, sqs.url, 30, False, failing.extend)
    while task.tick() == 0:
        pass
    assert sqs.count() == 0
    return failing


@pytest.mark.parametrize("fifo", [False, True])
def test_mail_and_jobs_arrive_with_their_options(new_sqs, smtp, site, fifo):
    class Add(Job):
        def handle(self, data):
            return sum(data["numbers"])

    sqs, file = new_sqs(".fifo", FifoQueue="true") if fifo else new_sqs(), os.urandom(300_000)
    site.set(QUEUE_URL=sqs.url)
    mail = hello().subject("Grüße \uffff").attach(file, "a.bin").metadata(order=7).queue(priority=3)
    job = Queue.push(Add, {"numbers": [1, 2], "padding": "x" * 300_000})
    later = hello("bob@example.com").queue(delay=timedelta(days=30), queue="news", max_attempts=2)
    become_worker(site, sqs)
    assert Queue.work_all() == 2
    assert (Queue.job(mail).state, Queue.job(mail).priority, Queue.job(job).result) == ("done", 3, 3)
    [sent] = [arrival.message for arrival in smtp.arrivals]
    assert sent["Subject"] == "Grüße \uffff" and next(sent.iter_attachments()).get_content() == file
    [waiting] = current().store.find(Query(states=["waiting"]))
    assert (waiting.id, waiting.queue, waiting.max_attempts) == (later, "news", 2)
    assert waiting.due - waiting.created == 30 * 86_400_000
    assert sqs.count() == 0


def test_a_backlog_and_an_unreadable_message_reach_every_store(new_sqs, site, store_url):
    sqs = new_sqs()
    site.set(QUEUE_URL=sqs.url)
    ids = Mail.queue_many(hello(f"u{number}@example.com") for number in range(25))
    sqs.send(sqs.peek()[0])
    sqs.send("Dear mailq")
    become_worker(site, sqs, store_url)
    move_all(sqs)
    assert {job.id for job in Queue.jobs("waiting")} == set(ids)
    assert Queue.failed_count() == 1


def test_a_worker_killed_between_the_add_and_the_delete_loses_and_repeats_nothing(sqs, smtp, site):
    everyone = [f"u{number}@example.com" for number in range(12)]
    Mail.queue_many(map(hello, everyone))
    become_worker(site, sqs)
    site.set(QUEUE_LEASE=1).write("stalling.py", STALLING_WORKER)
    first = site.start("--app", "stalling", "worker", "--pool", "thread")
    first.wait_for("about to delete")
    wait_until(lambda: len(Queue.jobs("done")) == 10, explain=lambda: first.log)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    assert sqs.count() == 12
    second = site.worker()
    wait_until(lambda: sqs.count() == 0 and len(Queue.jobs("done")) == 12, explain=lambda: second.log, every=0.1)
    assert second.stop() == 0
    assert sorted(smtp.recipients) == sorted(everyone)
    assert len(Queue.jobs()) == 12


def test_a_repeated_key_is_dropped_and_a_conflict_fails(sqs, site):
    first = hello().queue(key="welcome")
    repeat = hello().subject("Again").queue(key="welcome")
    conflict = hello("bob@example.com").queue(key="welcome")
    for _ in range(2):
        Mail.queue_many([hello("cy@example.com"), hello("di@example.com")], key="news")
    sqs.send(next(body for body in sqs.peek() if conflict in body))
    become_worker(site, sqs)
    failing = move_all(sqs)  # moto keeps their order
    assert (Queue.job(first).state, Queue.job(repeat), Queue.job(conflict).state) == ("waiting", None, "failed")
    assert f"this key belongs to job {first}" in Queue.job(conflict).error
    assert [record.id for record in failing] == [conflict]
    assert Queue.pending_count() == 3


def test_a_key_whose_mail_failed_goes_to_the_corrected_mail_and_stays_there(sqs, site):
    typo = hello("typo@example.com").queue(key="welcome")
    [first_message] = sqs.peek()
    become_worker(site, sqs)
    move_all(sqs)
    fail(typo)
    site.set(QUEUE_URL=sqs.url)
    corrected = hello().queue(key="welcome")
    become_worker(site, sqs)
    move_all(sqs)
    assert (Queue.job(typo).state, Queue.job(corrected).state) == ("cancelled", "waiting")
    fail(corrected)
    sqs.send(first_message)  # SQS may repeat a message even after it was deleted
    move_all(sqs)
    assert (Queue.job(typo).state, Queue.job(corrected).state) == ("cancelled", "failed")


def fail(job_id):
    edit(current().store, Query(ids=[job_id]), lambda record, now: replace(record, state="failed", ended=now))


def test_an_unreadable_message_becomes_one_failed_job_that_holds_it(sqs, site, monkeypatch):
    hello().queue()
    good = json.loads(sqs.peek()[0])
    bodies = {
        "x" * 400_000: "neither a job from mailq nor an event",
        '{"to": "ann@example.com"}': "neither a job from mailq nor an event",
        '{"Type": "Notification", "Message": "Dear mailq"}': "neither a job from mailq nor an event",
        json.dumps({**good, "mailq": 2}): "from a newer mailq",
        json.dumps({**good, "job": {**good["job"], "queue": "no spaces"}}): "its job.queue is malformed",
        json.dumps({**good, "job": {**good["job"], "blobs": ["0" * 64]}}): "its job.blobs is malformed",
    }
    for body in bodies:
        sqs.send(body)
    become_worker(site, sqs)
    with monkeypatch.context() as patch:  # the first reading is not followed by a delete
        patch.setattr(intake.SqsQueue, "delete", lambda *_: None)
        intake.Intake(current().store, sqs.url, 0, False, lambda records: None).tick()
    assert len(move_all(sqs)) == 6
    store = current().store
    failed = store.find(Query(states=["failed"], payloads=True))
    assert len(failed) == 6 and Queue.pending_count() == 1
    for record in failed:
        assert bodies[json.loads(payload_of(store, record))["body"]] in record.error


def test_no_damaged_event_stops_the_reader(sqs, site):
    become_worker(site, sqs)
    failing = []
    task = intake.Intake(current().store, sqs.url, 30, False, failing.extend)
    event = json.dumps(bounce("<a@sender.test>"))

    @seeded(150)
    @given(st.integers(0, len(event)), st.integers(0, 30), st.text('{}[]",:\\u0d8a ', max_size=6), st.booleans())
    def check(at, length, inserted, wrapped):
        body = event[:at] + inserted + event[at + length :]
        body = json.dumps({"Type": "Notification", "Message": body}) if wrapped else body
        task._store_all([Received(body, body, 1, "")])

    check()
    assert 0 < len(failing) < 150 * SCALE and Queue.failed_count() == len({record.id for record in failing})


def test_a_message_that_the_store_refuses_stays_in_sqs_and_holds_up_no_other(sqs, site, monkeypatch):
    refused, *others = Mail.queue_many([hello(), hello(), hello()])
    become_worker(site, sqs)
    store = current().store
    add = store.add

    def picky_add(records, *arguments):
        if any(record.id == refused for record in records):
            raise StoreError("too large for this server")
        return add(records, *arguments)

    monkeypatch.setattr(store, "add", picky_add)
    with pytest.raises(StoreError, match="too large"):
        intake.Intake(store, sqs.url, 0, False, lambda records: None).tick()
    assert {job.id for job in Queue.jobs()} == set(others)
    assert [refused in body for body in sqs.peek()] == [True]


def test_a_worker_that_cannot_read_sqs_says_so_and_runs_its_own_jobs(sqs, smtp, site, caplog):
    site.set(QUEUE_URL=None, QUEUE_INTAKE=sqs.url + "x")
    hello().queue()
    assert Queue.work_all() == 1
    assert "reading QUEUE_INTAKE failed" in caplog.text and "does not exist" in caplog.text


@pytest.mark.parametrize("raw", ["false", "true"])
def test_a_bounce_from_ses_comes_by_way_of_sns(sqs, aws, smtp, site, raw):
    become_worker(site, sqs)
    job_id = hello().queue()
    Queue.work_all()
    sns = aws("sns")
    topic = sns.create_topic(Name=sqs.arn.rpartition(":")[2])["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=sqs.arn, Attributes={"RawMessageDelivery": raw})
    event = bounce(smtp.arrivals[0].message["Message-ID"])
    sns.publish(TopicArn=topic, Message="Successfully validated SNS topic for Amazon SES event publishing.")
    sns.publish(TopicArn=topic, Message=json.dumps(event))
    Queue.work_all()
    assert Queue.job(job_id).result["recipients"]["ann@example.com"]["status"] == "bounced"
    assert Suppressions.get("ann@example.com")
    assert (Queue.failed_count(), sqs.count()) == (0, 0)
