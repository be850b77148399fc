"""A worker that is stopped or frozen in the middle of its mail."""

import signal
import threading

import pytest

from mailq import Queue
from tests.support.sending import LOCK_STEP, PIPELINED, numbered, queue_numbered, standing, statuses
from tests.support.waiting import wait_until


class Hold:
    """A script that keeps every connection waiting at one verb, once it has delivered some mail."""

    def __init__(self, verb, after=1):
        self.verb, self.after, self.held, self.released = verb, after, set(), threading.Event()

    def __call__(self, visit, verb, _):
        if verb == self.verb and visit.delivered >= self.after and not self.released.is_set():
            self.held.add(visit.number)
            self.released.wait(60)


@pytest.mark.parametrize(
    ("extensions", "number"), [(PIPELINED, signal.SIGTERM), (LOCK_STEP, signal.SIGINT)], ids=["pipelined", "lock-step"]
)
def test_a_stop_finishes_the_open_envelope_and_hands_back_the_rest(site, smtp, extensions, number):
    site.set(MAIL_CONNECTIONS=1)
    smtp.extensions, smtp.script = extensions, (hold := Hold("DATA"))
    ids = queue_numbered(10)
    worker = site.worker()
    wait_until(lambda: hold.held)
    worker.send_signal(number)
    wait_until(lambda: Queue.job(ids[2]).state == "waiting" and "handed back" in worker.log, explain=lambda: worker.log)
    hold.released.set()
    assert worker.wait(30) == 0
    assert [one.message.get_content() for one in smtp.arrivals] == ["Hello\r\n"] * 2
    assert (standing(*ids[:2]), standing(*ids[2:])) == ({("done", 1)}, {("waiting", 0)})


def test_an_envelope_still_open_after_the_grace_sends_nothing(site, smtp):
    site.set(MAIL_CONNECTIONS=1)
    smtp.script = hold = Hold("DATA")
    ids = queue_numbered(10)
    worker = site.worker("--grace", 0.1)
    wait_until(lambda: hold.held and Queue.job(ids[0]).state == "done")
    assert worker.stop() == 0
    hold.released.set()
    wait_until(lambda: not smtp.open)
    assert smtp.recipients == ["user0@example.org"]
    assert standing(*ids[1:]) == {("waiting", 0)}

    Queue.work_all()
    assert sorted(smtp.recipients) == numbered(10)


def test_a_dot_unanswered_after_the_grace_is_on_record(site, smtp):
    smtp.script = hold = Hold("DOT", after=0)
    (job_id,) = queue_numbered(1)
    worker = site.worker("--grace", 0.1)
    wait_until(lambda: hold.held)
    assert worker.stop() == 0
    hold.released.set()
    assert (standing(job_id), statuses(job_id)) == ({("waiting", 0)}, {"user0": "unknown"})


@pytest.mark.parametrize(("verb", "most_repeats"), [("DATA", 0), ("DOT", 2)])
def test_a_frozen_worker_repeats_at_most_one_mail_a_connection(site, smtp, verb, most_repeats):
    site.set(MAIL_CONNECTIONS=2, QUEUE_LEASE=1)
    smtp.script = hold = Hold(verb)
    ids = queue_numbered(30)
    frozen = site.worker()
    wait_until(lambda: len(hold.held) == 2)
    wait_until(lambda: sum(Queue.job(one).state == "done" for one in ids) == len(smtp.arrivals))
    frozen.send_signal(signal.SIGSTOP)
    hold.released.set()
    other = site.worker()
    wait_until(lambda: not Queue.pending_count(), explain=lambda: other.log)
    assert other.stop() == 0
    results = [Queue.job(one) for one in ids]

    frozen.send_signal(signal.SIGCONT)
    frozen.wait_for("refused")
    assert frozen.stop() == 0
    assert [Queue.job(one) for one in ids] == results
    assert sorted(set(smtp.recipients)) == numbered(30)
    assert len(smtp.recipients) - 30 <= most_repeats
