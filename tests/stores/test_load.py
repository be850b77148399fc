"""Many processes, and long batches, on every store."""

import threading
import tracemalloc
from collections import Counter

import pytest

from mailq import InvalidMail, Job, Mail, Queue
from mailq.jobs import enqueue as intake
from mailq.jobs.store import Query
from mailq.runtime.app import current
from tests.support.waiting import wait_until

MAIL = Mail().subject("Hello").text("Hello")

# Forked from one process that has imported mailq, so that they really do start at once.
AT_ONCE = """
import multiprocessing, sys
from mailq import Mail
from mailq.runtime.app import current

def produce(name):
    barrier.wait()
    for n in range(int(sys.argv[2])):
        Mail.to(f"{name}.{n}@example.org").text("Hello").queue()

current().store
fork = multiprocessing.get_context("fork")
barrier = fork.Barrier(int(sys.argv[1]))
processes = [fork.Process(target=produce, args=[name]) for name in range(barrier.parties)]
for process in processes:
    process.start()
for process in processes:
    process.join()
sys.exit(any(process.exitcode for process in processes))
"""


def test_twenty_processes_make_the_store_at_once(site, store_url):
    site.python("-c", AT_ONCE, 20, 2)
    assert Queue.pending_count() == 40


def test_eight_workers_deliver_each_mail_once_while_producers_write(site, smtp, store_url):
    workers = [site.start("worker") for _ in range(8)]
    for worker in workers:
        worker.wait_for("worker started")
    producers = site.start_python("-c", AT_ONCE, 4, 250)
    for batch in range(10):
        Mail.queue_many(MAIL.to(f"user{batch}.{n}@example.org") for n in range(100))
    assert producers.wait(90) == 0, producers.log
    wait_until(lambda: Queue.pending_count() == 0, timeout=90, every=0.1)
    for worker in workers:
        worker.terminate()
    assert [worker.wait(40) for worker in workers] == [0] * 8
    assert [job.error for job in Queue.jobs("failed")] == []
    assert Counter(Counter(smtp.recipients).values()) == {1: 2000}
    assert not any("waiting for the store" in worker.log for worker in workers)


def test_a_generator_that_stalls_or_queues_holds_up_nobody(smtp, store_url):
    def mails():
        yield from (MAIL.to(f"user{n}@example.org") for n in range(intake.BATCH_JOBS + 1))
        MAIL.to("inner@example.org").queue()
        other = threading.Thread(target=lambda: (MAIL.to("other@example.org").queue(), Queue.work_all()))
        other.start()
        other.join()
        assert sorted(smtp.recipients) == ["inner@example.org", "other@example.org"]
        yield MAIL.to("last@example.org")

    assert len(Mail.queue_many(mails())) == Queue.pending_count() == intake.BATCH_JOBS + 2


def test_a_bad_item_after_many_batches_queues_nothing_but_what_the_generator_itself_did(store_url):
    def mails():
        yield from (MAIL.to(f"user{n}@example.org") for n in range(intake.BATCH_JOBS * 2))
        MAIL.to("inner@example.org").queue()
        yield MAIL

    with pytest.raises(InvalidMail):
        Mail.queue_many(mails())
    assert Queue.pending_count() == 1


def test_a_batch_is_taken_in_bounded_memory(store_url, monkeypatch):
    monkeypatch.setattr(intake, "MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(intake, "BATCH_BYTES", 1 << 19)

    def mail(n):
        return MAIL.to(f"user{n}@example.org").text(f"{n:05}" * 10_000).attach(bytes([n]) * 50_000, name="a.bin")

    Queue.pending_count()
    mail(0).as_bytes()
    tracemalloc.start()
    try:
        ids = Mail.queue_many(map(mail, range(256)))  # 25 MB
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 << 20
    (last,) = current().store.find(Query(ids=ids[-1:], payloads=True))
    assert b"00255" * 10_000 in last.payload
    assert current().store.blob(last.blobs[0]) == b"\xff" * 50_000


def test_awkward_characters_are_stored(smtp, store_url):
    seen = []

    class Awkward(Job):
        def handle(self, data):
            seen.append(data)
            raise ValueError("nul \0 emoji 🎉 surrogate \udcff end")

    id = Queue.push(Awkward, {"\0": "\0 🎉"}, max_attempts=1)
    MAIL.to("ann@example.org").attach(bytes(range(256)), name="all.bin").queue()
    assert Queue.work_all() == 2
    assert seen == [{"\0": "\0 🎉"}]
    assert "nul \ufffd emoji 🎉 surrogate \ufffd end" in Queue.job(id).error
    assert next(smtp.arrivals[0].message.iter_attachments()).get_content() == bytes(range(256))
