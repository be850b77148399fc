import mimetypes
from enum import Enum

from markupsafe import Markup

from mailq import Address, Mail, Queue


def test_a_recipient_in_another_letter_case_is_a_repeat():
    base = Mail().subject("News").text("Hello")
    ids = Mail.queue_many([base.to(to) for to in ("ann@example.org", "ANN@example.org", "bo@example.org")], key="k")
    assert ids[0] == ids[1] != ids[2]
    assert Queue.pending_count() == 2


def test_the_keys_are_those_that_release_0_1_0_stored(monkeypatch):
    monkeypatch.setattr(
        mimetypes, "guess_type", {"file.xlsx": (None, None), "file.ics": (None, None), "file.pdf?=": (None, None)}.get
    )
    base, cafe = Mail().to("ann@example.org").text("Hi"), "=?utf-8?q?Caf=C3=A9?="
    mails = [
        base.from_(f"{cafe} <shop@example.org>").cc(Address("bo@example.org", cafe)),
        base.subject(f"Re: {cafe}\r\n again").header("X-Note", cafe),
        base.attach(b"PK", "a.xlsx").attach("é".encode(), "a.ics").attach(b"%PDF", "=?utf-8?q?=C3=A9.pdf?="),
        base.html(Markup("<p>Hi</p>")).header("X-Tag", Enum("Word", {"HELLO": "hello"}, type=str).HELLO),
    ]
    assert [Queue.job(job_id).key for job_id in Mail.queue_many(mails, key="k")] == [
        "k:02859277f028bbfd5e28733aa775b6b3",
        "k:6f14fddaa657de82f8ff9f5479c69d71",
        "k:8b24232b4913e6735f031ec661b14ac0",
        "k:91003fe369afe42ca172693b33d0ab80",
    ]
