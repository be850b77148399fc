"""Real workers and a producer, while Redis is killed and started again."""

from collections import Counter

from mailq import Mail, Queue
from tests.support.producer import PRODUCER
from tests.support.waiting import wait_until

KILLS, MAILS, WORKERS, CONNECTIONS = 3, 2000, 2, 4


def test_nothing_is_lost_when_redis_is_killed_under_load(site, smtp, start_redis):
    server = start_redis("--appendonly", "yes", "--appendfsync", "always")
    site.set(QUEUE_URL=server.url, QUEUE_LEASE=4, MAIL_CONNECTIONS=CONNECTIONS)
    Mail.queue_many(Mail.to(f"user{n}@example.org").text("Hello") for n in range(MAILS))
    targets = [MAILS * n // (KILLS + 1) for n in range(1, KILLS + 1)]

    # The relay does the killing, so that it strikes in the middle of the work however fast that is.
    def script(visit, verb, argument):
        with smtp.lock:
            if verb == "DOT" and targets and len(smtp.arrivals) >= targets[0]:
                targets.pop(0)
                server.kill()
                server.start()

    smtp.script = script
    producer = site.start_python("-c", PRODUCER)
    wait_until(lambda: Queue.pending_count() > MAILS, explain=lambda: producer.log)
    workers = [site.start("worker") for _ in range(WORKERS)]
    wait_until(lambda: not targets, timeout=80, explain=lambda: workers[0].log[-2000:])
    site.write("enough", "")
    assert producer.wait(30) == 0
    with smtp.lock:  # the last start is over
        pass
    wait_until(lambda: Queue.pending_count() == 0, explain=lambda: workers[0].log[-2000:], every=0.1)

    copies = Counter(smtp.recipients)
    promised = [f"user{n}@example.org" for n in range(MAILS)] + [
        f"live{n}@example.org" for n in range(int(producer.log))
    ]
    assert copies.keys() >= set(promised)
    assert copies.total() - len(copies) <= KILLS * WORKERS * CONNECTIONS
    assert Queue.failed_count() == 0
    assert [worker.stop() for worker in workers] == [0] * WORKERS
