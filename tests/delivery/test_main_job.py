"""From the builder, through the job table and a real worker, to an SMTP server."""

import asyncio

import pytest

from mailq import Job, Mail, Queue


@pytest.mark.parametrize("extensions", [["PIPELINING"], []])
def test_a_queued_mail_arrives_whole(site, smtp, extensions):
    smtp.extensions = extensions
    mail = Mail.to("Zoë Roy <zoe@example.org>").cc("boss@example.org").bcc("audit@example.org")
    mail = mail.reply_to("help@example.org").subject("Your invoice").text("Thanks!").html("<h1>Thanks!</h1>")
    job_id = mail.attach(b"%PDF", name="invoice.pdf").queue()

    log = site.run("worker", "--drain").stderr

    (arrival,) = smtp.arrivals
    message = arrival.message
    assert arrival.recipients == ["zoe@example.org", "boss@example.org", "audit@example.org"]
    assert [message[name] for name in ("To", "Cc", "Reply-To", "Subject")] == [
        "Zoë Roy <zoe@example.org>",
        "boss@example.org",
        "help@example.org",
        "Your invoice",
    ]
    assert b"audit@" not in arrival.data
    assert [part.get_content() for part in message.walk() if not part.is_multipart()] == [
        "Thanks!",
        "<h1>Thanks!</h1>",
        b"%PDF",
    ]
    assert Queue.job(job_id).state == "done"
    assert job_id in log
    assert "invoice" not in log


def test_a_running_worker_sends_what_is_queued_later(site, smtp):
    worker = site.worker()
    Mail.queue_many(Mail.to(f"user{n}@example.org").text("Hello") for n in range(300))
    smtp.wait_for(300, explain=lambda: worker.log)
    assert worker.stop() == 0
    assert len(set(smtp.recipients)) == len(smtp.recipients) == 300
    assert len(smtp.visits) <= 4
    assert site.json("status")["queues"]["default"]["done"] == 300


def test_send_delivers_now_over_one_kept_connection(smtp):
    mail = Mail.to("ann@example.org").text("Now")

    async def inside_a_loop():
        return [mail.send(), await mail.asend()]

    receipts = [mail.send(), *asyncio.run(inside_a_loop())]
    assert [receipt.accepted for receipt in receipts] == [["ann@example.org"]] * 3
    assert [receipt.message_id for receipt in receipts] == [one.message["Message-ID"] for one in smtp.arrivals]
    assert len(smtp.visits) == 1


def test_work_runs_jobs_and_mail_here(smtp):
    class Greet(Job):
        def handle(self, data):
            return Mail.to(data["email"]).text("Hello").queue()

    job_id = Queue.push(Greet, {"email": "ann@example.org"})
    assert Queue.work() is True
    assert (Queue.pending_count(), smtp.recipients) == (1, [])
    assert Queue.work_all() == 1
    assert Queue.work() is False
    assert smtp.recipients == ["ann@example.org"]
    assert Queue.job(Queue.job(job_id).result).state == "done"


@pytest.mark.parametrize(("key", "value"), [("MAIL_FROM_ADDRESS", "cy@"), ("MAIL_CA_FILE", "junk.pem")])
def test_a_wrong_setting_stops_the_worker_at_its_start(site, smtp, key, value):
    site.write("junk.pem", "not a certificate")
    site.set(MAIL_ENCRYPTION="starttls", **{key: value})
    assert key in site.run("worker", "--drain", status=2).stderr
