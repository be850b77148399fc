"""The sender's trouble pauses sending and fails nothing. One bad mail pauses nothing."""

import pytest

from mailq import Mail, Queue
from mailq.delivery import breaker, circuits
from mailq.delivery.suppression import suppressed
from mailq.runtime.app import current
from tests.support.programs import free_port
from tests.support.sending import answering, holds, mail, numbered, queue_numbered, standing, work_until
from tests.support.smtp import HANG_UP, SILENCE

UNLISTED = "554 5.6.9 computer says no"


@pytest.fixture(autouse=True)
def drains_end_at_the_first_pause(monkeypatch):
    monkeypatch.setattr(circuits, "MIN_PAUSE_MS", 30_000)
    monkeypatch.setattr(breaker, "MIN_PAUSE_MS", 0)  # that a new worker waits


def trouble():
    return " ".join(one.reason for one in holds())


def dots(smtp):
    return smtp.commands.count("DATA")


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        ("CONNECT", "554 5.3.2 no service"),
        ("CONNECT", "421 4.3.2 shutting down"),
        ("AUTH", "535 5.7.8 bad credentials"),
        ("MAIL", "530 5.7.0 Authentication required"),
        ("MAIL", "550 5.7.30 Basic authentication is not supported"),
        ("MAIL", "421 4.7.0 Try again later"),
        ("RCPT", "550 5.7.1 Relaying denied"),
        ("DATA", "550 5.4.5 Daily user sending limit exceeded"),
        ("DOT", "554 5.2.0 STOREDRV.Submission.Exception"),
        ("DOT", "454 Throttling failure: Maximum sending rate exceeded."),
    ],
)
def test_the_senders_trouble_pauses_and_then_everything_goes(site, smtp, verb, reply):
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="secret")
    smtp.extensions.append("AUTH PLAIN")
    smtp.script = answering(verb, reply)
    ids = queue_numbered(60)

    Queue.work_all()
    assert standing(*ids) == {("waiting", 0)}
    assert (reply[:3] if verb == "DOT" else reply) in trouble()  # after the dot, its words may quote the mail
    assert not suppressed(current().store)
    assert dots(smtp) < 60

    smtp.script = None
    work_until(lambda: not Queue.pending_count())
    assert sorted(smtp.recipients) == numbered(60)
    assert standing(*ids) == {("done", 1)}
    assert not trouble()


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        ("AUTH", "535 5.7.8 bad credentials"),
        ("DATA", "550 5.4.5 Daily user sending limit exceeded"),
        ("RCPT", "550 5.7.1 Relaying denied"),
        ("DOT", UNLISTED),
    ],
)
def test_the_senders_trouble_alerts_a_person_once(site, smtp, monkeypatch, verb, reply):
    monkeypatch.setattr("mailq.admin.alerts.alerter.STUCK_S", -1)
    monkeypatch.setattr("mailq.admin.alerts.alerter.CHECK_S", 0)
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="secret", QUEUE_ALERT_TO="ops@example.org")
    smtp.extensions.append("AUTH PLAIN")
    smtp.script = answering(verb, reply)
    queue_numbered(30)
    Queue.work_all()

    smtp.script = None
    work_until(lambda: not Queue.pending_count())
    alerts = [arrival.message for arrival in smtp.arrivals if arrival.recipients == ["ops@example.org"]]
    (alert,) = [alert for alert in alerts if "sending is paused" in alert["Subject"]]
    assert (reply[:9] if verb == "DOT" else reply) in alert.get_content()


def test_a_wrong_password_is_tried_once_for_each_pause(site, smtp):
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="hunter2")
    smtp.extensions.append("AUTH PLAIN LOGIN CRAM-MD5")
    smtp.script = answering("AUTH", "535 5.7.8 hunter2 is wrong")
    queue_numbered(20)
    Queue.work_all()
    assert sum(command.startswith("AUTH") for command in smtp.commands) == 1
    assert "MAIL_PASSWORD" in trouble()
    assert "hunter2" not in trouble()


@pytest.mark.parametrize("verb", ["CONNECT", "EHLO", "MAIL", "DATA"])
def test_a_silent_server_is_waited_for_only_so_long(site, smtp, verb):
    site.set(MAIL_TIMEOUT=0.05)
    smtp.script = answering(verb, SILENCE)
    ids = queue_numbered(12)
    Queue.work_all()
    assert standing(*ids) == {("waiting", 0)}
    assert trouble()


def test_drain_and_status_report_an_outage_until_it_is_over(site, smtp):
    site.set(MAIL_PORT=free_port())
    job_id = mail("a").queue()
    assert "MAIL_HOST" in site.run("worker", "--drain", status=1).stderr
    assert "MAIL_HOST" in str(site.json("status")["paused_relays"])
    assert standing(job_id) == {("waiting", 0)}

    site.set(MAIL_PORT=smtp.port)
    site.run("worker", "--drain")
    assert site.json("status")["paused_relays"] == {}
    assert smtp.recipients == ["a@example.org"]


def test_a_loop_of_single_jobs_does_not_hammer_a_relay_that_is_down(smtp, monkeypatch):
    monkeypatch.setattr(breaker, "MIN_PAUSE_MS", 30_000)
    smtp.script = answering("CONNECT", "554 5.3.2 no service")
    mail("a").queue()
    assert [Queue.work() for _ in range(3)] == [True, False, False]
    assert len(smtp.visits) == 1


def test_an_unforeseen_error_in_connecting_leaves_no_mail_hanging(smtp, monkeypatch):
    monkeypatch.setattr("mailq.drivers.smtp.pool.connect", lambda server: 1 / 0)
    job_id = mail("a").queue()
    Queue.work_all()
    assert standing(job_id) == {("waiting", 0)}
    assert "ZeroDivisionError" in trouble()


def test_any_answer_ends_an_outage(smtp):
    smtp.script = answering("CONNECT", HANG_UP)
    job_id = mail("gone").queue()
    Queue.work_all()
    assert trouble()
    smtp.script = answering("RCPT", "550 5.1.1 no such user")
    Queue.work_all()
    assert (standing(job_id), trouble()) == ({("failed", 1)}, "")


def test_a_running_worker_resumes_by_itself(site, smtp):
    smtp.script = answering("CONNECT", "421 4.3.2 starting up")
    queue_numbered(30)
    worker = site.worker()
    worker.wait_for("paused")
    smtp.script = None
    smtp.wait_for(30, explain=lambda: worker.log)
    assert worker.stop() == 0
    assert sorted(smtp.recipients) == numbered(30)
    assert "sending again" in worker.log
    assert not trouble()


@pytest.mark.parametrize(
    ("verb", "reply", "after"),
    [
        ("DOT", "550 5.7.1 message refused", "failed"),
        ("RCPT", "550 5.7.1 Relaying denied", "failed"),
        ("DOT", "554 Message rejected: Email address is not verified.", "failed"),
        ("RCPT", "454 4.7.1 Relay access denied", "waiting"),
        ("DATA", HANG_UP, "waiting"),
    ],
)
def test_one_bad_mail_among_good_ones_is_blamed_and_pauses_nothing(smtp, caplog, verb, reply, after):
    smtp.script = answering(verb, reply, to="bad")
    bad = mail("bad").queue()
    queue_numbered(100)
    Queue.work_all()
    assert sorted(smtp.recipients) == numbered(100)
    work_until(lambda: mail("more").queue() and standing(bad) == {(after, 1)})
    assert "paused" not in caplog.text and "is held" not in caplog.text
    assert not trouble()


def test_many_bad_mails_between_good_ones_pause_nothing(site, smtp, caplog):
    site.set(MAIL_CONNECTIONS=1)
    smtp.script = answering("RCPT", "550 5.7.1 Relaying denied", to="bad")
    Mail.queue_many(mail(f"user{n}" if n % 4 else f"bad{n}") for n in range(120))
    Queue.work_all()
    assert len(smtp.arrivals) == 90
    assert "paused" not in caplog.text and "is held" not in caplog.text


@pytest.mark.parametrize(("verb", "reply"), [("RCPT", "550 5.7.1 Relaying denied"), ("DOT", UNLISTED)])
def test_fifty_bad_mails_hold_a_good_one_to_their_domain_for_only_a_few_pauses(smtp, verb, reply):
    smtp.script = answering(verb, reply, to="user")
    queue_numbered(50)
    mail("reset").queue()
    for _ in range(6):
        Queue.work_all()
    assert smtp.recipients == ["reset@example.org"]


def test_a_lone_doubtful_mail_waits_until_another_shows_whose_fault_it_is(smtp):
    smtp.script = answering("RCPT", "550 5.7.1 Relaying denied", to="bad")
    bad = mail("bad").queue()
    Queue.work_all()
    assert standing(bad) == {("waiting", 0)}
    assert "Relaying denied" in trouble()
    assert dots(smtp) < 20

    mail("good").queue()
    work_until(lambda: not Queue.pending_count())
    assert (standing(bad), trouble()) == ({("failed", 1)}, "")


def test_an_unlisted_refusal_of_everything_fails_nothing_for_good(smtp):
    smtp.script = answering("DOT", UNLISTED)
    queue_numbered(1000)
    Queue.work_all()
    Queue.work_all()  # a new worker learns of the trouble from the store, and fails no more
    assert (Queue.failed_count(), Queue.pending_count()) == (0, 1000)
    assert UNLISTED[:9] in trouble()

    smtp.script = None
    work_until(lambda: not Queue.pending_count())
    assert len(set(smtp.recipients)) == len(smtp.recipients) == 1000


@pytest.mark.parametrize("reply", [UNLISTED, "554 5.2.0 STOREDRV.Submission.Exception"])
def test_one_success_under_a_rolling_quota_does_not_fail_the_backlog(smtp, reply):
    smtp.script = answering("DOT", reply, to="user")
    queue_numbered(80)
    for _ in range(8):
        Queue.work_all()
    failed = Queue.failed_count()
    mail("lucky").queue(priority=1)
    Queue.work_all()
    assert smtp.recipients == ["lucky@example.org"]
    assert Queue.failed_count() - failed <= 20


def test_unknown_mailboxes_in_one_domain_are_never_the_senders_trouble(smtp):
    smtp.script = answering("RCPT", "550 5.1.1 no such user")
    queue_numbered(30)
    Queue.work_all()
    assert (Queue.failed_count(), trouble()) == (30, "")
