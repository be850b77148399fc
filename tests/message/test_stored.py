"""The mail in the store: its format, and what happens when that is damaged."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailq import InvalidMail, Mail, Queue
from mailq.jobs.record import new_id
from mailq.jobs.store import Query
from mailq.message.mime import compose, encode_file
from mailq.message.model import load_message
from mailq.runtime.app import current
from tests.support.seeded import seeded
from tests.support.sending import mail, standing

STORED = {
    "version": 1,
    "message_id": "<1@example.org>",
    "from": {"email": "app@sender.test"},
    "return_path": "bounces@sender.test",
    "to": [{"email": "ann@example.org", "name": "Rivera, Ann"}],
    "cc": [{"email": "cc@example.org"}],
    "bcc": [{"email": "bcc@example.org"}],
    "reply_to": [{"email": "help@example.org"}],
    "subject": "Hello",
    "headers": [["X-Note", "é"]],
    "bodies": [{"content_type": "text/plain", "content": "Hi"}],
    "attachments": [
        {
            "name": "a.pdf",
            "content_type": "application/pdf",
            "hash": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            "size": 0,
        }
    ],
}


def record_of(job_id):
    return current().store.find(Query(ids=[job_id], payloads=True))[0]


def paths(value, path=()):
    yield path
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def changed(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = changed(value[path[0]], path[1:], new)
    return copy


def test_format_1_is_what_is_written():
    built = Mail.to('"Rivera, Ann" <ann@example.org>').cc("cc@example.org").bcc("bcc@example.org").subject("Hello")
    built = built.reply_to("help@example.org").return_path("bounces@sender.test").text("Hi").attach(b"", name="a.pdf")
    job_id = built.header("X-Note", "é").header("Message-ID", "<1@example.org>").queue()
    assert json.loads(record_of(job_id).payload) == STORED


def test_any_bytes_survive_any_store(store_url, smtp):
    mail("a").text("\0 😀").attach(bytes(range(256))).queue()
    Queue.work_all()
    assert [part.get_content() for part in smtp.arrivals[0].message.iter_parts()] == ["\0 😀", bytes(range(256))]


def test_the_worker_needs_none_of_the_callers_files(site, smtp, tmp_path):
    Path("report.bin").write_bytes(b"whole")
    mail("a").attach("report.bin").queue()
    Path("report.bin").unlink()
    site.run("worker", "--drain", "--env-file", site.home / ".env", cwd=tmp_path)
    assert next(smtp.arrivals[0].message.iter_attachments()).get_content() == b"whole"


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xff not JSON", "unreadable"),
        (b'{"version": 1}', "no sender"),
        pytest.param(b'{"x":' + b"[" * 100_000, "unreadable", id="deep"),
        (STORED | {"version": 2, "to": "in a later form"}, "format 2"),
        (STORED | {"to": 7}, "unreadable"),
        (STORED | {"bodies": [{"content_type": "text/rtf", "content": ""}]}, "unreadable"),
        (STORED, "attachment is missing"),
    ],
)
def test_an_unreadable_mail_fails_alone(smtp, payload, reason):
    good = mail("a").queue()
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    bad = replace(record_of(good), id=new_id(), payload=payload)
    current().store.add([bad], {})
    Queue.work_all()
    assert (standing(good), standing(bad.id)) == ({("done", 1)}, {("failed", 1)})
    assert reason in Queue.job(bad.id).error
    assert smtp.recipients == ["a@example.org"]


@seeded(200)
@given(
    st.sampled_from(list(paths(STORED))),
    st.sampled_from([None, True, -1, 1.5, 2**70, [], {}, [[]], "", " ", "\r\n", "\ud800", "é" * 600]) | st.text(),
    st.none() | st.integers(0, 600),
)
def test_any_damage_gives_a_mail_or_our_own_error(path, value, cut):
    with suppress(InvalidMail):
        message = load_message(json.dumps(changed(STORED, path, value)).encode()[:cut])
        parts = {file: encode_file(message, file, b"") for file in message.files()}
        assert all(compose(message, parts, utf8=utf8)[-1].endswith(b"\r\n") for utf8 in (True, False))
