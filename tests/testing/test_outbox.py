import asyncio
import re
import sqlite3
from dataclasses import dataclass
from datetime import date

import pytest

import mailq
from mailq import DeliveryError, Job, Mail, Queue
from mailq.testing import capture

HELLO = Mail.to("Ann <ann@example.org>").subject("Hello").text("Go to https://example.org/a.")


@pytest.fixture
def outbox():
    with capture() as outbox:
        yield outbox


@dataclass(frozen=True)
class Remind:
    day: date


def test_nothing_leaves_and_the_real_store_is_untouched(site, smtp):
    site.set(MAIL_REDIRECT_TO="dev@example.org", MAIL_RATE="1/h", QUEUE_ALERT_TO="ops@example.org")
    real = HELLO.queue()
    connection = sqlite3.connect(site.home / "mailq.sqlite3")
    with capture() as outbox:
        mailq.configure(mail_host="127.0.0.1", mail_port=smtp.port)
        connection.execute("BEGIN")
        HELLO.queue(connection=connection)
        connection.commit()
        HELLO.via("backup").queue()
        asyncio.run(HELLO.aqueue())
        HELLO.send()
        assert outbox.run() == 3
        outbox.assert_sent("ann@example.org", times=4)
    connection.close()
    assert [job.id for job in Queue.jobs()] == [real] and smtp.visits == []


def test_it_needs_no_settings(site):
    site.set(MAIL_FROM_ADDRESS=None, QUEUE_DRIVER="redis", MAIL_HOST="relay.invalid", MAIL_CA_FILE="gone.pem")
    with capture() as outbox:
        HELLO.send()
    assert outbox.sent[0].from_ == "test@example.com"


def test_a_mail_shows_all_its_parts(outbox):
    mail = HELLO.cc("zoë@example.org").bcc("b@example.org").reply_to("r@example.org").attach(b"\xff", "ü.pdf")
    job_id = mail.html('<a href="https://example.org/?a=1&amp;b=2">Zoë</a>' + " " * 300_000).queue(priority=3)
    caught = outbox.assert_queued("ANN@example.org", bcc="b@example.org", subject=re.compile("ell"), containing="Zoë")
    assert (caught.to, caught.cc, caught.reply_to) == (["ann@example.org"], ["zoë@example.org"], ["r@example.org"])
    assert caught.attachments == [("ü.pdf", "application/pdf", b"\xff")]
    assert (caught.links, caught.job.id, caught.job.priority) == (["https://example.org/?a=1&b=2"], job_id, 3)


def test_queued_mail_is_sent_by_running(outbox):
    HELLO.queue(key="once")
    HELLO.queue(key="once")
    outbox.assert_sent(times=0)
    outbox.run()
    assert outbox.assert_sent().links == outbox.assert_queued().links == ["https://example.org/a"]


@pytest.mark.parametrize(
    "wanted",
    [
        {"to": "bo@example.org"},
        {"cc": "ann@example.org"},
        {"bcc": "ann@example.org"},
        {"subject": "Hell"},
        {"containing": "Stop"},
        {"attachment": "a.pdf"},
        {"where": lambda mail: mail.html},
        {"times": 2},
    ],
)
def test_a_failed_assertion_lists_what_was_there(outbox, wanted):
    HELLO.queue()
    Queue.push(Remind(date(2027, 3, 4)))
    with pytest.raises(AssertionError) as caught:
        outbox.assert_queued(**wanted)
    for line in (
        "<mail to ann@example.org: 'Hello'>",
        "sent: nothing",
        "<job Remind on default: {'day': '2027-03-04'}>",
    ):
        assert line in str(caught.value)


def test_a_misspelt_term_does_not_pass(outbox):
    with pytest.raises(TypeError, match="subjet"):
        outbox.assert_queued(subjet="Hello", times=0)


def test_jobs_are_asserted_on_and_run(outbox):
    class Greet(Job):
        name = "greet"

        def handle(self, data):
            HELLO.subject(data["subject"]).queue()

    days = []
    Queue.register(Remind, lambda job: days.append(job.day), name="remind")
    Queue.push(Greet, {"subject": "Hi"})
    Queue.push(Remind(date(2027, 3, 4)), delay=3600, queue="later")
    outbox.assert_pushed(Greet, {"subject": "Hi"})
    outbox.assert_pushed(Greet, {"subject": "Other"}, times=0)
    outbox.assert_pushed(Remind(date(2027, 3, 4)), queue="later")
    outbox.assert_pushed(Remind(date(2027, 3, 5)), times=0)
    assert (outbox.run(), days) == (2, [])
    outbox.assert_sent(subject="Hi")
    assert (outbox.run(delayed=True), days) == (1, [date(2027, 3, 4)])


def test_a_job_that_raises_fails_the_test_once(outbox):
    class Flaky(Job):
        def handle(self, data):
            if self.attempt < 3:
                raise KeyError("oops")

    job_id = Queue.push(Flaky)
    with pytest.raises(AssertionError, match=r"(?s)Flaky failed: KeyError.*in handle"):
        outbox.run()
    outbox.run(delayed=True, check=False)
    outbox.run(delayed=True)
    assert Queue.job(job_id).state == "done"


def test_a_recipient_can_be_refused(outbox):
    outbox.refuse("bo@example.org")
    with pytest.raises(DeliveryError, match="No such user"):
        HELLO.cc("bo@example.org").send()
    assert outbox.sent[0].recipients == ["ann@example.org"]


def test_clear_and_the_empty_assertions(outbox):
    HELLO.queue()
    Queue.push(Remind(date.today()))
    for assertion in (outbox.assert_no_mail, outbox.assert_no_jobs):
        with pytest.raises(AssertionError, match="found 1"):
            assertion()
    outbox.clear()
    outbox.assert_no_mail(), outbox.assert_no_jobs()
    assert outbox.run() == 0


def test_the_fixture_gives_each_test_its_own(site, monkeypatch):
    site.write(
        "test_app.py",
        """
        import sys, pytest
        from mailq import Mail

        def test_the_plugin_is_light():
            assert not {"jinja2", "pydantic", "mailq.testing"} & set(sys.modules)

        @pytest.mark.parametrize("round", [1, 2])
        def test_mail(outbox, round):
            Mail.to("ann@example.org").subject("Hi").queue()
            outbox.assert_queued("ann@example.org")
        """,
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert "3 passed" in site.python("-m", "pytest", "-p", "mailq.pytest_plugin", "test_app.py").stdout
    assert not (site.home / "mailq.sqlite3").exists()


def test_links_are_those_that_a_reader_can_follow():
    html = '<link href="https://fonts.example/css"><a href=https://a.example>a</a><A href="https://b.example/?x&amp;y">'
    with capture() as outbox:
        Mail.to("ann@example.org").html(html).queue()
    assert outbox.assert_queued().links == ["https://a.example", "https://b.example/?x&y"]
