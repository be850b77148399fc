"""The commands that list and change jobs."""

from pathlib import Path

import pytest

from mailq import Job, Mail, Queue
from mailq.cli import cli
from mailq.jobs.record import Record, new_id
from mailq.runtime.app import current
from tests.worker import sample


@pytest.fixture
def failure():
    class Flaky(Job):
        max_attempts, backoff, queue = 2, 0, "imports"

        def handle(self, data):
            raise ValueError(f"try {self.attempt} \x1b[2J")

    job_id = Queue.push(Flaky)
    Queue.work_all()
    return job_id


def states(*ids):
    return [job and job.state for job in map(Queue.job, ids)]


def test_failed_and_show_give_every_attempt_and_keep_the_terminal_safe(mailq, failure):
    listed, shown = mailq("failed"), mailq("show", failure)
    assert failure in listed and "ValueError: try 2" in listed
    assert "attempt 1" in shown and "try 1" in shown and shown.count("Traceback") == 2
    assert "\x1b" not in listed + shown
    assert mailq("failed", "--json") == [mailq("show", failure, "--json")]
    assert mailq("failed", "--queue", "other") == "No failed jobs.\n"
    assert "there is no job nope" in mailq("show", "nope", status=1)


def test_show_gives_each_recipients_fate(mailq, smtp):
    smtp.script = lambda visit, verb, argument: argument == "gone@example.org" and "550 5.1.1 no such user"
    job_id = Mail.to("ann@example.org", "gone@example.org").text("Hi").queue()
    Queue.work_all()
    fates = [line.split()[:3] for line in mailq("show", job_id).splitlines() if line.startswith(("ann@", "gone@"))]
    assert fates == [["ann@example.org", "accepted", "250"], ["gone@example.org", "refused", "550"]]


def test_jobs_filters(mailq, failure):
    mail = Mail.to("ann@example.org").subject("Welcome").queue()

    def found(*filters):
        return [job["id"] for job in mailq("jobs", *filters, "--json")]

    assert found() == found("--since", "2h") == found("--since", "2020-01-01") == [mail, failure]
    assert found("--state", "failed") == found("--queue", "imports") == found("--name", "Flaky") == [failure]
    assert found("--recipient", "ANN@example.org") == found("--limit", "1") == [mail]
    assert "Welcome" in mailq("jobs")


def test_retry_says_why_it_left_a_job_alone(mailq, failure):
    waiting = Queue.push(sample.Tally)
    assert mailq("retry", "--all", "--queue", "default") == "Retried 0.\n"
    output = mailq("retry", failure, waiting, "nope", status=1)
    assert output.splitlines() == ["Retried 1.", f"mailq: job {waiting} is waiting", "mailq: job nope does not exist"]
    assert (Queue.job(failure).state, Queue.job(failure).attempts) == ("waiting", 0)


def test_cancel_delete_and_prune_take_only_what_is_asked(mailq, failure):
    one, two, kept = Queue.push(sample.Tally), Queue.push(sample.Tally), Queue.push(sample.Pid)
    assert mailq("cancel", "--all", "--name", "sample.Tally") == "Cancelled 2.\n"
    assert f"job {one} is cancelled" in mailq("cancel", one, status=1)
    assert mailq("delete", one, "nope", status=1) == "Deleted 1.\nmailq: job nope does not exist\n"
    assert mailq("prune") == "Pruned 0.\n"
    assert mailq("prune", "--older-than", "0") == "Pruned 1.\n"
    assert states(one, two, kept, failure) == [None, None, "waiting", "failed"]
    assert mailq("delete", "--all", "--state", "failed") == "Deleted 1.\n"
    assert states(kept, failure) == ["waiting", None]


def test_pause_and_resume(mailq):
    Queue.push(sample.Tally)
    assert "no jobs so far" in mailq("pause", "defualt")
    mailq("pause", "default")
    assert "default (paused)" in mailq("status")
    assert mailq("resume", "default", "other") == "Resumed default.\nother was not paused.\n"
    mailq("pause")
    assert "every queue is paused" in mailq("resume", "default", status=1)
    mailq("resume")
    assert mailq("status", "--json")["paused_queues"] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("retry", "give job ids"),
        ("cancel --queue imports", "give job ids"),
        ("cancel 123 --all", "give job ids"),
        ("delete --all", "needs --state"),
        ("prune --older-than 7", "a unit"),
        ("jobs --since yesterday", "how long ago"),
        ("jobs --recipient ann", "recipient"),
        ("pause a/b", "not a queue name"),
        ("worker --queue imports:0", "NAME:N"),
        ("worker --max-time soon", "length of time"),
        ("worker --once --drain", "not both"),
        ("status --app nowhere", "no module 'nowhere'"),
    ],
)
def test_wrong_usage_exits_2_and_says_what_is_wrong(mailq, arguments, words):
    assert words in mailq(*arguments.split(), status=2)


def test_the_manual_lists_every_command():
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert [name for name in cli.list_commands(None) if f"`mailq {name}" not in manual] == []


def test_a_job_that_shares_its_name_with_mail_is_not_shown_as_mail(mailq):
    record = Record(new_id(), "SendMailJob", state="done", ended=1, result='"sent"')  # as 0.1.0 allowed
    (job_id,) = current().store.add([record], {})
    assert '"sent"' in mailq("show", job_id)
