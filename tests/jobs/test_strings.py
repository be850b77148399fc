"""Any `str` is its plain value."""

from dataclasses import dataclass
from enum import Enum

import pytest
from markupsafe import Markup

from mailq import Address, InvalidJob, Job, Mail, Queue, Suppressions


def member(text):
    return Enum("Word", {"MEMBER": text}, type=str).MEMBER


@pytest.fixture(params=[member, Markup])
def word(request):
    return request.param


def test_in_options_and_look_ups(store_url, smtp, word):
    job_id = Mail.to("ann@example.org").subject(word("A & B")).queue(queue=word("mail"), key=word("a&b"))
    job = Queue.job(word(job_id))
    assert (job.queue, job.key, job.label) == ("mail", "a&b", "A & B")
    filters = {"queue": "mail", "key": "a&b", "name": "SendMailJob", "recipient": "ann@example.org", "state": "waiting"}
    assert Queue.jobs(**{name: word(value) for name, value in filters.items()}) == [job]
    Queue.get(word("mail")).pause()
    assert Queue.work_all() == 0
    Queue.get("mail").resume()
    assert Queue.get("mail").work_all() == 1
    assert smtp.arrivals[0].message["Subject"] == "A & B"


def test_in_every_step(site, smtp, word):
    site.write("templates/note.de.txt", "Hallo")
    site.write("a&b.txt", "File")

    def sent(word):
        mail = Mail.to(word("A & B <a&b@example.org>")).cc(Address(word("c@example.org"), word("C & 'D'")))
        mail = mail.from_(word("<e@example.org>")).return_path(word("f@example.org")).subject(word("<A>\n& B"))
        mail = mail.header(word("X-Tag"), word("a & b")).header(word("Message-ID"), word("<1@example.org>"))
        mail = mail.header("Date", word("Mon, 04 Jan 2027 09:00:00 +0000")).unsubscribe(word("https://a.test/?a&b"))
        mail = mail.locale(word("de")).template(word("note")).html(word("<p>é</p>")).attach(word("a&b.txt"))
        mail.embed(b"GIF8", word("logo"), word("é&.gif"), word("image/gif")).queue()
        assert Queue.work_all() == 1
        Mail.to("g@example.org").markdown(word("> *a* <b>b</b>")).queue()
        assert Queue.work_all() == 1
        return [
            (one.sender, one.recipients, [part.get_content() for part in one.message.walk() if not part.is_multipart()])
            for one in smtp.arrivals[-2:]
        ], [
            (name, value)
            for part in smtp.arrivals[-2].message.walk()
            for name, value in part.items()
            if "boundary" not in value
        ]

    assert sent(word) == sent(str)
    Suppressions.add(word("a&b@example.org"))
    assert Suppressions.get("a&b@example.org")


def test_in_a_jobs_definition_data_and_result(word):
    class Echo(Job):
        name, queue = word("echo"), word("slow")

        def handle(self, data):
            return [data, word("<c>")]

    @dataclass
    class Note:
        texts: dict[str, str]

    Queue.register(Note, lambda note: note.texts, name=word("note"), queue=word("slow"))
    ids = [Queue.push(Echo, {word("a"): [word("<b>")]}), Queue.push(Note({word("a"): word("<b>")}))]
    assert Queue.get("slow").work_all() == 2
    assert [(job.name, job.result) for job in map(Queue.job, ids)] == [
        ("echo", [{"a": ["<b>"]}, "<c>"]),
        ("note", {"a": "<b>"}),
    ]


@pytest.mark.parametrize("name", ["SendMailJob", "mailq.PostAlert", "mailq.CallHooks"])
def test_mailqs_own_job_names_are_refused(name):
    plain = dataclass(type(name, (), {}))
    for define in (
        lambda: type(name, (Job,), {"handle": print}),
        lambda: type("Mine", (Job,), {"handle": print, "name": name}),
        lambda: Queue.register(plain, print),
        lambda: Queue.push(plain()),
    ):
        with pytest.raises(InvalidJob, match="is reserved"):
            define()
    assert Queue.pending_count() == 0
    Queue.push(type(name, (Job,), {"handle": print, "name": "mine"}))
