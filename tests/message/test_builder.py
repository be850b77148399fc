import asyncio
import gc
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mailq import ConfigError, DeliveryError, InvalidMail, Mail, Queue
from tests.support.sending import answering, mail, numbered


def test_a_shared_base_collects_nobody(smtp):
    base = Mail().subject("Hi").text("x")
    for address in numbered(3):
        base.to(address).queue()
    Queue.work_all()
    assert sorted(one.recipients for one in smtp.arrivals) == [[address] for address in numbered(3)]


def test_some_steps_add_and_the_others_replace(smtp):
    first = mail("a").from_("x@sender.test").header("X-Note", "one").attach(b"1")
    first.to("b@example.org").from_("y@sender.test").subject("Two").text("two").header("x-note", "two").attach(
        b"2"
    ).send()
    (arrival,) = smtp.arrivals
    assert (arrival.sender, arrival.recipients) == ("y@sender.test", ["a@example.org", "b@example.org"])
    assert arrival.message.get_all("Subject") + arrival.message.get_all("X-Note") == ["Two", "two"]
    assert [part.get_content() for part in arrival.message.iter_parts()] == ["two", b"1", b"2"]


def test_an_address_given_twice_gets_one_copy(smtp):
    mail("a").cc("A@Example.org").bcc("a@example.org", "b@example.org").send()
    assert smtp.recipients == ["a@example.org", "b@example.org"]
    assert b"b@example" not in smtp.arrivals[0].data


def test_a_dropped_step_warns_at_its_line():
    base = mail("a")
    with pytest.warns(RuntimeWarning, match="never used") as caught:
        base.attach(b"forgotten")
    assert [warning.filename for warning in caught] == [__file__]


def test_ordinary_use_never_warns(smtp):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kept = mail("a")
        kept = mail("b")
        kept.queue()
        mail("c").send()
        mail("d").as_bytes()
        asyncio.run(mail("e").aqueue())
        Mail.queue_many([mail("f")])
        with pytest.raises(InvalidMail):
            mail("g").to("nobody")
        with pytest.raises(InvalidMail):
            mail("h").queue(delay="soon")
        unused = [mail("i")]
        del unused
        gc.collect()
    assert not [warning for warning in caught if "never used" in str(warning.message)]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Mail().text("x").queue(), "no recipient"),
        (lambda: Mail.to("a@example.org").queue(), "empty"),
        (lambda: mail("a").subject(None).queue(), "string"),
        (lambda: mail("a").text(b"x").queue(), "string"),
        (lambda: mail("a").text("\ud800").queue(), "surrogate"),
        (lambda: mail("a").text("\ud800").as_bytes(), "surrogate"),
        (lambda: mail("a").header("Bcc", "x@example.org").queue(), r"use \.bcc"),
        (lambda: mail("a").header("resent-BCC", "x@example.org").queue(), r"use \.bcc"),
        (lambda: mail("a").header("X-Count", 3).queue(), "string"),
        (lambda: mail("a").header("Date", "2027-01-01 09:00").queue(), "format_datetime"),
        (lambda: mail("a").header("Message-ID", "plain").queue(), "write it like"),
        (lambda: mail("a").attach("missing.pdf").queue(), "missing.pdf"),
        (lambda: mail("a").attach(".").queue(), "directory"),
        (lambda: mail("a").attach(io.StringIO("x")).queue(), "'rb'"),
        (lambda: mail("a").attach(None).queue(), "a path, bytes or a binary file"),
        (lambda: mail("a").embed(b"1", cid="x").embed(b"2", cid="x").queue(), "cid"),
        (lambda: mail("a").queue(delay="soon"), "delay"),
        (lambda: mail("a").queue(dealy=5), "dealy"),
        (lambda: Mail.queue_many([mail("a"), "b@example.org"]), "str"),
        (lambda: Mail.queue_many(mail(name) for name in ["a", "b", "c d"]), "c d"),
    ],
)
def test_a_mistake_raises_at_the_call_and_queues_nothing(mistake, advice):
    with pytest.raises(InvalidMail, match=advice):
        mistake()
    assert Queue.pending_count() == 0


def test_a_mail_needs_a_sender(site):
    site.set(MAIL_FROM_ADDRESS=None)
    with pytest.raises(ConfigError, match="MAIL_FROM_ADDRESS"):
        mail("a").queue()
    site.set(MAIL_FROM_ADDRESS="app@sender.test", MAIL_FROM_NAME="'Shop, Inc.'")
    assert mail("a").as_bytes().startswith(b'From: "Shop, Inc." <app@sender.test>\r\n')


class Endless(io.RawIOBase):
    def read(self, size):
        return bytes(size)


def sparse_file():
    with open("huge", "wb") as file:
        file.truncate(1 << 33)
    return "huge"


@pytest.mark.parametrize(
    "grow",
    [
        lambda mail: mail.attach(sparse_file()),
        lambda mail: mail.attach(Endless()),
        lambda mail: mail.attach(bytes(600)).embed(bytes(600)),
        lambda mail: mail.attach(bytes(600)).text("x" * 600),
        lambda mail: mail.text("é" * 600),
    ],
)
def test_mail_over_the_size_limit_is_refused(site, grow):
    site.set(MAIL_MAX_SIZE="1kB")
    with pytest.raises(InvalidMail, match="MAIL_MAX_SIZE"):
        grow(mail("a")).queue()
    assert Queue.pending_count() == 0


def test_a_path_bytes_and_open_files_attach_alike(smtp):
    Path("a.csv").write_bytes(b"1,2\n")
    (buffer := io.BytesIO()).write(b"1,2\n")
    with open("a.csv", "rb") as file:
        built = mail("a").attach("a.csv").attach(Path("a.csv")).attach(file).attach(buffer, name="a.csv")
    built.attach(bytearray(b"1,2\n"), "a.csv").send()
    parts = smtp.arrivals[0].message.iter_attachments()
    found = [(part.get_filename(), part.get_content_type(), part.get_content()) for part in parts]
    assert found == [("a.csv", "text/csv", "1,2\n")] * 5


def test_as_bytes_is_the_message_as_sent(smtp):
    fixed = mail("a").header("Message-ID", "<1@example.org>").header("Date", "Fri, 01 Jan 2027 09:00:00 +0000")
    fixed.send()
    assert smtp.arrivals[0].data == fixed.as_bytes()


def test_send_says_who_has_a_copy(smtp):
    replies = {"b@example.org": "450 4.2.0 later", "c@example.org": "550 5.1.1 no such user"}
    smtp.script = lambda visit, verb, to: replies.get(to)
    with pytest.raises(DeliveryError, match="1 of 3 recipients accepted") as caught:
        mail("a", "b", "c").send()
    receipt = pickle.loads(pickle.dumps(caught.value)).receipt
    assert (receipt.accepted, receipt.reply) == (["a@example.org"], "250 2.0.0 queued as 1-0")
    assert receipt.message_id == smtp.arrivals[0].message["Message-ID"]
    assert (list(receipt.deferred), list(receipt.refused)) == (["b@example.org"], ["c@example.org"])
    assert receipt.deferred | receipt.refused == replies


def test_send_tries_again_at_once_after_trouble(smtp):
    smtp.script = answering("CONNECT", "554 5.3.2 no service")
    with pytest.raises(DeliveryError, match="no service") as caught:
        mail("a").send()
    assert pickle.loads(pickle.dumps(caught.value)).receipt.accepted == []
    smtp.script = None
    assert mail("a").send().accepted == ["a@example.org"]


def test_send_works_from_many_threads(smtp):
    with ThreadPoolExecutor(8) as threads:
        receipts = list(threads.map(lambda address: Mail.to(address).text("Hi").send(), numbered(60)))
    assert [receipt.accepted[0] for receipt in receipts] == sorted(smtp.recipients) == numbered(60)
    assert len(smtp.visits) <= 4


def test_send_works_on_both_sides_of_a_fork(site, smtp):
    script = """
        import os, sys
        from mailq import Mail

        def send(name):
            Mail.to(f"{name}@example.org").text("Hi").send()

        send("before")
        if not os.fork():
            sys.exit(send("child"))
        assert os.wait()[1] == 0
        send("after")
    """
    assert site.python("-W", "ignore::DeprecationWarning", site.write("forks.py", script)).stderr == ""
    assert smtp.recipients == ["before@example.org", "child@example.org", "after@example.org"]
    assert [visit.delivered for visit in smtp.visits] == [2, 1]


def test_the_awaitable_forms(smtp):
    async def main():
        ids = [await mail("user0").aqueue(priority=3), *await Mail.aqueue_many([mail("user1"), mail("user2")])]
        await asyncio.gather(mail("user3").asend(), mail("user4").asend())
        smtp.script = answering("RCPT", "550 5.1.1 no such user", to="gone")
        with pytest.raises(DeliveryError):
            await mail("gone").asend()
        return ids

    assert [Queue.job(job_id).priority for job_id in asyncio.run(main())] == [3, 0, 0]
    Queue.work_all()
    assert sorted(smtp.recipients) == numbered(5)


@pytest.mark.parametrize(("data", "kind"), [(b"\x89PNG\r\n\x1a\n", "image/png"), (b"\xff\xd8\xff\xe0", "image/jpeg")])
def test_an_image_made_in_memory_is_embedded_as_an_image(data, kind):
    mail = Mail.to("a@example.org").html('<img src="cid:chart">').embed(data, cid="chart")
    assert f"Content-Type: {kind};".encode() in mail.as_bytes()


def test_text_of_a_given_type_says_that_it_is_utf8():
    mail = Mail.to("a@example.org").attach("Zoë".encode(), name="people", content_type="text/csv")
    assert b"Content-Type: text/csv; charset=utf-8;" in mail.as_bytes()


@pytest.mark.parametrize("third", ["cy@", []])
def test_a_bad_item_among_many_is_named(third):
    with pytest.raises(InvalidMail, match="item 2 "):
        Mail.queue_many(Mail.to(to).text("Hello") for to in ["a@example.org", "b@example.org", third])
    assert Queue.pending_count() == 0
