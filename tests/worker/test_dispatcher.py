from mailq import Mail
from mailq.runtime.app import current


def test_mail_in_many_queues_is_not_all_claimed_at_once(site, smtp):
    site.set(MAIL_CONNECTIONS=1)
    for n in range(100):
        Mail.queue_many([Mail.to(f"user{n}-{m}@example.org").text("Hello") for m in range(3)], queue=f"q{n}")
    running = []

    def script(visit, verb, argument):
        if verb == "DOT":
            running.append(sum(current().store.counts(["running"]).values()))

    smtp.script = script
    worker = site.worker()
    smtp.wait_for(300, explain=lambda: worker.log)
    assert len(set(smtp.recipients)) == 300
    assert max(running) < 30
