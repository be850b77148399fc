"""Each recipient has their own fate, and nobody gets two copies, whatever the connection does."""

import pytest

from mailq import Mail, Queue
from mailq.drivers.smtp import session
from tests.support.sending import (
    LOCK_STEP,
    PIPELINED,
    answering,
    mail,
    numbered,
    queue_numbered,
    standing,
    statuses,
    work_until,
)
from tests.support.smtp import HANG_UP, SILENCE
from tests.support.waiting import wait_until


@pytest.fixture(params=[PIPELINED, LOCK_STEP], ids=["pipelined", "lock-step"])
def relay(request, smtp):
    smtp.extensions = list(request.param)
    return smtp


def test_only_the_deferred_recipient_is_retried(site, relay):
    site.set(MAIL_BACKOFF=0)
    replies = {"b@example.org": ["450 4.2.0 greylisted"], "c@example.org": ["550 5.1.1 no such user"]}
    relay.script = lambda visit, verb, to: replies[to].pop() if replies.get(to) else None
    job_id = mail("a", "b", "c").queue()

    work_until(lambda: not Queue.pending_count())

    assert [one.recipients for one in relay.arrivals] == [["a@example.org"], ["b@example.org"]]
    assert standing(job_id) == {("failed", 2)}
    assert Queue.job(job_id).error == "c@example.org: 550 5.1.1 no such user"
    assert statuses(job_id) == {"a": "accepted", "b": "accepted", "c": "refused"}
    assert len({one.message["Message-ID"] for one in relay.arrivals}) == 1


def test_a_manual_retry_sends_only_to_those_without_a_copy(relay):
    relay.script = answering("RCPT", "554 5.7.1 not today", to="b")
    job_id = mail("a", "b").queue()
    Queue.work_all()
    relay.script = None
    assert Queue.retry(job_id)
    Queue.work_all()
    assert relay.recipients == ["a@example.org", "b@example.org"]
    assert standing(job_id) == {("done", 1)}


@pytest.mark.parametrize(
    ("verb", "reply", "after"),
    [
        ("DATA", "451 4.3.0 try later", "waiting"),
        ("DATA", "554 5.6.0 no", "failed"),
        ("DOT", "451 4.3.0 try later", "waiting"),
        ("DOT", "550 5.7.1 this looks like spam", "failed"),
        ("DOT", "552 5.3.4 message too large", "failed"),
        ("RCPT", "452 4.2.2 mailbox full", "waiting"),
        ("RCPT", "552 5.2.2 mailbox full", "waiting"),
        ("RCPT", "550 5.1.1 no such user", "failed"),
    ],
)
def test_a_refused_mail_harms_none_around_it(site, relay, verb, reply, after):
    site.set(MAIL_CONNECTIONS=1)
    relay.script = answering(verb, reply, to="user2")
    ids = queue_numbered(5)
    Queue.work_all()
    assert sorted(relay.recipients) == [f"user{n}@example.org" for n in (0, 1, 3, 4)]
    assert standing(ids.pop(2)) == {(after, 1)}
    assert standing(*ids) == {("done", 1)}


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        ("RCPT", "452 4.5.3 too many recipients"),
        ("RCPT", "452 enough"),
        ("RCPT", "552 enough"),
        ("RCPT", ["421 4.7.0 enough", HANG_UP]),
        ("DOT", "554 Transaction failed: Recipient count exceeds 100."),
    ],
)
def test_too_many_recipients_go_on_at_once(relay, verb, reply):
    most = 100 if verb == "RCPT" else 101
    relay.script = lambda visit, at, _: reply if at == verb and len(visit.recipients) >= most else None
    job_id = Mail.bcc(numbered(250)).text("Hello").queue()
    Queue.work_all()
    assert sorted(relay.recipients) == numbered(250)
    assert standing(job_id) == {("done", 1)}


def test_a_hang_up_after_many_unknown_recipients_is_no_outage(relay, caplog):
    errors = {}

    def script(visit, verb, to):
        if errors.get(visit.number, 0) >= 20:
            return ["421 4.7.0 Error: too many errors", HANG_UP]
        if to.startswith("gone"):
            errors[visit.number] = errors.get(visit.number, 0) + 1
            return "550 5.1.1 User unknown"

    relay.script = script
    job_id = mail("first", *(f"gone{n}" for n in range(45)), "last").queue()
    Queue.work_all()
    assert sorted(relay.recipients) == ["first@example.org", "last@example.org"]
    assert list(statuses(job_id).values()).count("refused") == 45
    assert "paused" not in caplog.text


def test_no_body_follows_a_354_without_recipients(site, relay):
    site.set(MAIL_CONNECTIONS=1)
    refuse = answering("RCPT", "550 5.1.1 no such user", to="user1")
    relay.script = lambda visit, verb, to: "354 go on" if verb == "DATA" else refuse(visit, verb, to)
    ids = queue_numbered(3)
    Queue.work_all()
    assert [one.recipients for one in relay.arrivals] == [["user0@example.org"], ["user2@example.org"]]
    assert [Queue.job(one).state for one in ids] == ["done", "failed", "done"]


@pytest.mark.parametrize("farewell", [["421 4.4.2 idle too long"], ["451 4.4.2 Timeout waiting for data"], []])
def test_a_connection_closed_while_idle_is_replaced(relay, farewell):
    mail("a").send()
    visit = relay.visits[0]
    for reply in farewell:
        visit.socket.sendall(reply.encode() + b"\r\n")
    visit.socket.shutdown(2)
    assert mail("b").send().accepted == ["b@example.org"]
    assert relay.recipients == ["a@example.org", "b@example.org"]


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        ("MAIL", ["421 4.7.0 closing", HANG_UP]),
        ("MAIL", ["451 4.4.2 Timeout waiting for data from client.", HANG_UP]),
        ("MAIL", "450 that will do"),
        ("MAIL", HANG_UP),
        ("RCPT", "452 4.4.5 Maximum number of messages per session exceeded"),
        ("RCPT", HANG_UP),
        ("DATA", HANG_UP),
        ("DOT", ["421 4.7.0 closing", HANG_UP]),
        ("DOT", "554 too many messages in this connection"),
    ],
)
def test_a_spent_connection_costs_no_attempt_and_no_pause(site, relay, caplog, verb, reply):
    site.set(MAIL_CONNECTIONS=2)
    relay.script = lambda visit, at, _: reply if at == verb and visit.delivered == 3 else None
    ids = queue_numbered(20)
    Queue.work_all()
    assert sorted(relay.recipients) == numbered(20)
    assert standing(*ids) == {("done", 1)}
    assert "paused" not in caplog.text


def test_caps_on_messages_and_connections_and_a_failed_login(site, relay):
    site.set(MAIL_CONNECTIONS=8, MAIL_USERNAME="app", MAIL_PASSWORD="secret")
    relay.extensions.append("AUTH PLAIN")
    logins = ["454 4.7.0 try again"]

    def script(visit, verb, _):
        if verb == "CONNECT" and relay.open > 3:
            return ["421 4.7.0 too many connections", HANG_UP]
        if verb == "AUTH" and logins:
            return logins.pop()
        if verb == "MAIL" and visit.delivered == 100:
            return ["421 4.7.0 too many messages", HANG_UP]

    relay.script = script
    ids = queue_numbered(250)
    Queue.work_all()
    assert sorted(relay.recipients) == numbered(250)
    assert standing(*ids) == {("done", 1)}


def test_a_cap_that_shows_only_after_the_dot_means_fewer_connections(relay, caplog):
    def script(visit, verb, _):
        if verb == "DOT" and visit.number == 1:
            wait_until(lambda: len(relay.visits) > 1)
        if verb == "DOT" and visit.number > 1:
            return "432 4.3.2 Concurrent connections limit exceeded"

    relay.script = script
    ids = queue_numbered(40)
    Queue.work_all()
    assert sorted(relay.recipients) == numbered(40)
    assert standing(*ids) == {("done", 1)}
    assert "paused" not in caplog.text
    assert len(relay.visits) <= 8


@pytest.mark.parametrize("end", [HANG_UP, "not SMTP at all"], ids=["hang-up", "noise"])
def test_a_link_lost_after_the_dot_uses_an_attempt_of_that_mail_alone(site, relay, end):
    site.set(MAIL_CONNECTIONS=1)
    relay.script = answering("DOT", end, to="user1")
    ids = queue_numbered(4)
    work_until(lambda: Queue.pending_count() == 1)
    assert sorted(relay.recipients) == numbered(4)
    lost = ids.pop(1)
    assert (standing(lost), statuses(lost)) == ({("waiting", 1)}, {"user1": "unknown"})
    assert "may have been delivered" in Queue.job(lost).error
    assert standing(*ids) == {("done", 1)}


def test_silence_after_the_dot_is_waited_for_only_so_long(site, smtp, monkeypatch):
    site.set(MAIL_TIMEOUT=0.1)
    monkeypatch.setattr(session, "SLOW_DOT_S", 0.05)
    smtp.script = answering("DOT", SILENCE)
    job_id = mail("a").queue()
    work_until(lambda: smtp.arrivals)
    assert (standing(job_id), statuses(job_id)) == ({("waiting", 1)}, {"a": "unknown"})


def test_a_slow_answer_to_one_mail_holds_up_no_other(site, relay, monkeypatch):
    site.set(MAIL_CONNECTIONS=2)
    monkeypatch.setattr(session, "SLOW_DOT_S", 0.05)

    def script(visit, verb, _):
        if verb == "DOT" and visit.recipients == ["user0@example.org"]:
            relay.wait_for(19)

    relay.script = script
    ids = queue_numbered(20)
    Queue.work_all()
    assert relay.recipients[-1] == "user0@example.org"
    assert sorted(relay.recipients) == numbered(20)
    assert standing(*ids) == {("done", 1)}


def test_mail_over_the_relays_size_fails_unsent(relay):
    relay.extensions[-1] = "SIZE 2000"
    large, small = mail("a").attach(bytes(3000)).queue(), mail("b").queue()
    Queue.work_all()
    assert relay.recipients == ["b@example.org"]
    assert standing(large, small) == {("failed", 1), ("done", 1)}
    assert "at most 2,000" in Queue.job(large).error
    assert f"MAIL FROM:<app@sender.test> SIZE={len(relay.arrivals[0].data)}" in relay.commands


def test_a_non_ascii_address_goes_raw_with_smtputf8(relay):
    mail("zoë").send()
    assert relay.recipients == ["zoë@example.org"]
    assert "To: zoë@example.org\r\n".encode() in relay.arrivals[0].data
    assert " SMTPUTF8" in relay.commands[1]


def test_without_smtputf8_only_that_recipient_fails(relay):
    relay.extensions.remove("SMTPUTF8")
    job_id = mail("zoë", "ann").cc("bo@münchen.example").queue()
    Queue.work_all()
    assert relay.recipients == ["ann@example.org", "bo@xn--mnchen-3ya.example"]
    assert relay.arrivals[0].data.isascii()
    assert standing(job_id) == {("failed", 1)}
    assert "zoë@example.org: the address is not ASCII, and the relay does not offer SMTPUTF8" in Queue.job(job_id).error


def test_dots_survive_at_the_edges_of_blocks(relay):
    text = "top\n.\n.profile\nend\n" + ".\n..\n" * 200_000
    mail("a").text(text).send()
    assert relay.arrivals[0].data.partition(b"\r\n\r\n")[2] == text.replace("\n", "\r\n").encode()


def test_a_server_that_knows_only_helo_gets_mail(smtp):
    smtp.script = answering("EHLO", "502 5.5.1 what?")
    mail("a").send()
    assert smtp.commands[2:] == ["MAIL FROM:<app@sender.test>", "RCPT TO:<a@example.org>", "DATA"]
