"""Real workers, killed at random, on every store."""

import random
from collections import Counter

from mailq import Mail, Queue
from tests.support.waiting import wait_until

MAILS, WORKERS, KILLS, CONNECTIONS = 5000, 3, 20, 4


def test_killed_workers_lose_nothing_and_repeat_at_most_one_mail_per_connection(site, smtp, store_url):
    site.set(QUEUE_LEASE=2, MAIL_CONNECTIONS=CONNECTIONS)
    chance = random.Random(2)
    base = Mail().subject("Hello").text("Hello")
    Mail.queue_many(base.to(f"user{n}@example.org") for n in range(MAILS))
    targets = sorted(chance.sample(range(1, MAILS * 9 // 10), KILLS))
    workers = [site.start("worker") for _ in range(WORKERS)]

    # The server does the killing, so that each one strikes in the middle of the work however fast that is.
    def script(visit, verb, argument):
        working = verb == "DOT" and targets and len(smtp.arrivals) >= targets[0]
        if working and (busy := [worker for worker in workers if " done " in worker.log]):
            with smtp.lock:
                if (victim := chance.choice(busy)) in workers and targets:
                    targets.pop(0)
                    victim.kill()
                    workers.remove(victim)
                    workers.append(site.start("worker"))

    smtp.script = script
    wait_until(lambda: Queue.pending_count() == 0, timeout=110, explain=lambda: workers[-1].log[-2000:], every=0.2)

    copies = Counter(smtp.recipients)
    assert not targets
    assert len(copies) == MAILS
    assert copies.total() - MAILS <= KILLS * CONNECTIONS
    assert Queue.failed_count() == 0
    repeated = [arrival for arrival in smtp.arrivals if copies[arrival.recipients[0]] > 1]
    assert len({(one.recipients[0], one.message["Message-ID"]) for one in repeated}) == len(
        copies - Counter(set(copies))
    )
