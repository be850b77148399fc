import os

import pytest

from mailq import Queue
from tests.support.sending import answering


def test_it_queues_a_whole_mail_and_prints_its_id(site, smtp):
    site.write("notes.txt", "Notes\n")
    people = ["--to", "Rivera, Ann <a@example.org>; b@example.org", "--cc", "c@example.org", "--bcc", "d@example.org"]
    sender = ["--from", "Zoë <z@sender.test>", "--reply-to", "help@example.org"]
    done = site.run("send", *people, *sender, "--subject", "Grüße", "--attach", "notes.txt", input="\ufeffCafé\n")
    assert Queue.job(done.stdout.strip()).state == "waiting"
    Queue.work_all()
    (arrival,) = smtp.arrivals
    assert (arrival.sender, arrival.recipients) == ("z@sender.test", [f"{name}@example.org" for name in "abcd"])
    assert [arrival.message[name] for name in ("Subject", "Reply-To")] == ["Grüße", "help@example.org"]
    assert [part.get_content() for part in arrival.message.iter_parts()] == ["Café\r\n", "Notes\n"]


def test_now_sends_at_once_and_exits_1_on_a_refusal(site, smtp):
    smtp.script = answering("RCPT", "550 5.1.1 no such user", to="gone")
    assert "queued as" in site.run("send", "--now", "--to", "a@example.org", "--html", "<p>Hi</p>").stdout
    assert "no such user" in site.run("send", "--now", "--to", "gone@example.org", "--text", "Hi", status=1).stderr
    assert (smtp.recipients, Queue.pending_count()) == (["a@example.org"], 0)


@pytest.mark.parametrize(
    ("arguments", "text", "named"),
    [
        ([], b"Hi", b"--to"),
        (["--to", "a@"], b"Hi", b"'a@'"),
        (["--to", "a@example.org", "--attach", "missing.pdf"], b"Hi", b"missing.pdf"),
        (["--to", "a@example.org"], b"caf\xe9", b"UTF-8"),
        pytest.param(["--to", "a@example.org"], b"a" + "é".encode() * 2000, b"MAIL_MAX_SIZE", id="too large"),
    ],
)
def test_a_mistake_exits_2_and_queues_nothing(site, arguments, text, named):
    site.set(MAIL_MAX_SIZE=1000)
    stderr = site.run("send", *arguments, input=text, text=False, status=2).stderr
    assert named in stderr
    assert b"Traceback" not in stderr
    assert Queue.pending_count() == 0


def test_a_closed_standard_input_is_named(site):
    done = site.run("send", "--to", "a@example.org", input=None, preexec_fn=lambda: os.close(0), status=2)
    assert "--text" in done.stderr
