"""A store that can't be written, or holds what can't be read."""

import resource
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mailq import Mail, Queue
from tests.worker import sample
from tests.worker.sample import await_marks, await_state, marks

linux = pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
ROOM = resource.getrlimit(resource.RLIMIT_FSIZE)
FULL = (4000, ROOM[1])  # enough for the log, and less than a page of the store


@linux
def test_a_full_disk_ends_no_worker_and_repeats_no_job(site):
    running = Queue.push(sample.AsyncHold)
    worker = site.worker()
    await_marks("held")

    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, FULL)
    Path("go").touch()
    waiting = Queue.push(sample.Tally)
    worker.wait_for("waiting for the store")
    assert Queue.job(running).state == "running"
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, ROOM)

    assert await_state(running, "done").attempts == await_state(waiting, "done").attempts == 1
    assert (len(marks("held")), marks("tally")) == (1, [waiting])
    worker.wait_for("the store is back")
    assert worker.stop() == 0
    assert "Traceback" not in worker.log


@linux
def test_a_drain_that_cannot_store_its_result_gives_up_with_exit_1(site):
    site.set(QUEUE_LEASE=0.5)
    Queue.push(sample.AsyncHold)
    worker = site.worker("--drain", "--grace", "0")
    await_marks("held")
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, FULL)
    Path("go").touch()
    assert worker.wait(60) == 1
    assert "Check that its disk has room" in worker.log


def test_on_a_full_disk_a_drain_exits_1_and_a_producer_gets_store_error(site):
    job_id = Queue.push(sample.Tally)
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, FULL)}
    assert "can't use the store" in site.run("worker", "--drain", status=1, **full).stderr
    push = "from tests.worker.sample import *; Queue.push(Tally)"
    assert "StoreError" in site.python("-c", push, status=1, **full).stderr
    assert [(job.id, job.state) for job in Queue.jobs()] == [(job_id, "waiting")]


def test_a_worker_waits_for_a_store_that_is_not_usable_at_its_start(site):
    site.set(QUEUE_URL="sqlite:///data/queue.sqlite3")
    site.write("data", "a file where the folder should be")
    worker = site.worker()
    worker.wait_for("waiting for the store")
    Path("data").unlink()
    await_state(Queue.push(sample.Tally), "done")
    assert worker.stop() == 0


def test_an_unreadable_payload_fails_that_job_alone(site, smtp):
    mail = Mail.to("ann@example.org").text("Hello")
    spoilt = [Queue.push(sample.Pid), Queue.push(sample.Tally), Queue.push(sample.SampleSum([1])), mail.queue()]
    with closing(sqlite3.connect("mailq.sqlite3")) as database, database:
        database.execute("UPDATE mailq_payloads SET payload = '{\"cut'")
    good = [Queue.push(sample.Pid), mail.queue()]

    site.run("worker", "--drain")

    assert [(job.state, job.attempts, "unreadable" in job.error) for job in map(Queue.job, spoilt)] == [
        ("failed", 1, True)
    ] * 4
    assert [Queue.job(job_id).state for job_id in good] == ["done", "done"]
