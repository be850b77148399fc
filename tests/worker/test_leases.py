"""Workers that share a store, die, freeze and stop."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from mailq import Mail, Queue
from mailq.jobs.store import Query
from mailq.runtime.app import current
from tests.support.waiting import wait_until
from tests.worker import sample
from tests.worker.sample import await_marks, await_state, marks

PRODUCER = """
    import sys
    from mailq import Mail
    for n in range(250):
        Mail.to(f"{sys.argv[1]}{n}@example.org").text("Hello").queue()
"""


def record(job_id):
    return current().store.find(Query(ids=[job_id]))[0]


def test_eight_workers_beside_producers_send_each_mail_once(site, smtp):
    site.write("producer.py", PRODUCER)
    workers = [site.start("worker") for _ in range(8)]
    for worker in workers:
        worker.wait_for("worker started")
    producers = [site.start_python("producer.py", name) for name in "ab"]
    Mail.queue_many(Mail.to(f"c{n}@example.org").text("Hello") for n in range(1500))

    assert [producer.wait(90) for producer in producers] == [0, 0]
    wait_until(lambda: Queue.pending_count() == 0, timeout=90)
    for worker in workers:
        worker.terminate()
    assert [worker.wait(40) for worker in workers] == [0] * 8
    assert len(set(smtp.recipients)) == len(smtp.recipients) == 2000
    assert [line for worker in workers for line in worker.log.splitlines() if " INFO " not in line] == []


def test_the_job_of_a_killed_worker_runs_again_when_its_lease_ends(site, store_url):
    site.set(QUEUE_LEASE=0.6)
    job_id = Queue.push(sample.AsyncHold)
    first = site.worker()
    await_marks("held")
    first.kill()
    first.wait()
    Path("go").touch()
    lease = record(job_id).lease

    second = site.worker()

    job = await_state(job_id, "done")
    assert (job.result, job.attempts) == (second.pid, 1)
    assert job.finished_at.timestamp() * 1000 >= lease - 1


def test_a_job_longer_than_its_lease_runs_once_even_through_a_shutdown(site):
    site.set(QUEUE_LEASE=1.5)
    job_id = Queue.push(sample.Hold)
    owner = site.worker()
    (child,) = await_marks("held")
    first_lease = record(job_id).lease
    site.worker()

    owner.terminate()
    os.kill(int(child), signal.SIGTERM)  # as a service manager may
    wait_until(lambda: time.time() * 1000 > first_lease + 1000)
    Path("go").touch()

    assert owner.wait(40) == 0
    assert (Queue.job(job_id).state, marks("held")) == ("done", [child])


def test_a_frozen_workers_result_is_refused(site):
    site.set(QUEUE_LEASE=0.6)
    job_id = Queue.push(sample.AsyncHold)
    frozen = site.worker()
    await_marks("held")
    with closing(sqlite3.connect("mailq.sqlite3", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")  # or it might freeze with the write lock in its hands
        frozen.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    Path("go").touch()
    other = site.worker()
    await_state(job_id, "done")

    frozen.send_signal(signal.SIGCONT)

    frozen.wait_for("this worker's result is refused")
    assert frozen.stop() == 0
    assert Queue.job(job_id).result == other.pid


def test_a_job_that_kills_its_worker_fails_and_its_neighbours_do_not(site):
    site.set(QUEUE_LEASE=0.3)
    before = Queue.push(sample.Tally)
    killer = Queue.push(sample.KillWorker)
    after = Queue.push_many(sample.Tally, range(2))

    def drained():
        site.run("worker", "--drain", status=None)
        return Queue.pending_count() == 0

    wait_until(drained, timeout=90)
    assert "its worker died or froze" in Queue.job(killer).error
    assert len(marks("killings")) <= 4
    assert [Queue.job(job_id).state for job_id in (before, *after)] == ["done"] * 3


def test_a_job_outlasts_a_spell_of_crashes_that_are_not_its_fault(site):
    site.set(QUEUE_LEASE=1)
    job_id = Queue.push(sample.AsyncHold)
    for kills in (1, 2, 3):
        worker = site.worker()
        await_marks("held", kills)
        worker.kill()

    doomed = site.worker()
    doomed.wait_for("lease ran out")
    doomed.kill()

    job = Queue.job(job_id)
    assert job.state == "waiting"
    assert job.due_at > datetime.now(UTC) + timedelta(seconds=5)
    Path("go").touch()
    site.worker()
    await_state(job_id, "done")


def test_after_the_grace_period_jobs_go_back_with_no_attempt_used(site):
    ids = [Queue.push(sample.Hold), Queue.push(sample.AsyncHold)]
    worker = site.worker("--grace", "0.1")
    pids = await_marks("held", 2)
    assert worker.stop() == 0
    assert [(job.state, job.attempts) for job in map(Queue.job, ids)] == [("waiting", 0)] * 2
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


def test_a_second_signal_ends_the_grace_period(site):
    job_id = Queue.push(sample.AsyncHold)
    worker = site.worker("--grace", "1h")
    await_marks("held")
    worker.send_signal(signal.SIGINT)
    worker.wait_for("stopping")
    assert worker.stop() == 0
    assert Queue.job(job_id).state == "waiting"
