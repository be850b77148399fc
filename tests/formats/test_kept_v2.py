"""Stores in format 2 must open and drain for ever. If this fails, mend the code and not the stores."""

from pathlib import Path

import pytest

import mailq
from mailq import InvalidMail, Mail, Queue, Suppressions
from tests.formats.story import ATTACHMENT, letter
from tests.formats.story_v2 import DAY, LINKS, METADATA, ROWS, define_jobs
from tests.formats.test_kept_stores import by_key, files_of
from tests.support.sending import statuses


@pytest.fixture
def kept():
    return Path(__file__).parent / "v2"


def counts(batch):
    return {state: jobs for state, jobs in Queue.batch(batch).counts().items() if jobs}


@pytest.mark.parametrize("kind", ["sqlite", "files", "postgres", "mysql", "redis"])
def test_a_format_2_store_opens_and_drains(kind, request, site, smtp, caplog):
    site.set(QUEUE_URL=request.getfixturevalue(f"kept_{kind}"), QUEUE_KEEP_DAYS=36500, **LINKS)
    ran, events = [], []
    jobs = define_jobs(ran)

    @Mail.on("bounced", "unsubscribed")
    async def note(event):
        events.append(event)

    assert (Queue.pending_count(), Queue.failed_count()) == (10, 1)
    assert (counts("import"), counts("letters")) == ({"done": 1, "waiting": 2}, {"done": 1, "waiting": 1})
    assert Queue.push_many(jobs.row, ROWS, batch="import").skipped == 3
    assert Mail.queue_many([letter("pruned"), letter("member")], batch="letters").skipped == 2
    assert [entry.address for entry in Suppressions.all(mailing_list="news")] == ["left@example.org"]
    sent = by_key("kept").id
    assert statuses(sent) == {"kept": "bounced"}
    assert not mailq.report_event("bounced", "kept@example.org", job_id=sent, event_id="kept-bounce")
    holders = {until: by_key(until).id for until in ("started", "ended")}
    assert {until: jobs.sync.using(key=until).push(until) for until in holders} == holders

    Queue.work_all()
    assert sorted(smtp.recipients) == [f"{name}@example.org" for name in ("abandoned", "member", "reader")]
    export = ("export", 7, DAY, {"request": "r-42"})
    assert sorted(ran) == [("call", 7), export, ("sync", "ended"), ("sync", "started")]
    assert Queue.result(by_key("function").id) == DAY
    assert [Queue.job(job_id).key for job_id in holders.values()] == [None, None]
    assert statuses(by_key("left").id) == {"left": "unsubscribed"}
    assert sorted((one.kind, one.recipient, one.mailing_list, one.metadata) for one in events) == [
        ("bounced", "kept@example.org", "", METADATA),
        ("unsubscribed", "left@example.org", "news", {}),
    ]
    (message,) = (one.message for one in smtp.arrivals if one.recipients == ["reader@example.org"])
    assert (message["X-Order"], "news" in message["List-Id"]) == ("7", True)
    assert LINKS["MAILQ_PUBLIC_URL"] in message["List-Unsubscribe"]
    assert by_key("reader").headers["mailq.metadata"] == METADATA

    ran.clear()
    Queue.batch("import").resume()
    Queue.work_all()
    assert (sorted(ran[:2]), ran[2:]) == ([("import", 2), ("import", 3)], [("callback", "Grüße")])
    assert (counts("import"), counts("letters")) == ({"done": 3}, {"done": 2})

    smtp.arrivals.clear()
    with pytest.raises(InvalidMail):
        Mail.resend(by_key("secret").id)
    Mail.resend(sent, to="again@example.org")
    Queue.retry(by_key("failed").id)
    Queue.work_all()
    assert sorted(smtp.recipients) == ["again@example.org", "refused@example.org"]
    assert [files_of(one.message) for one in smtp.arrivals] == [{"Prüfbericht.bin": ATTACHMENT}] * 2
    assert (Queue.pending_count(), Queue.failed_count()) == (0, 0)
    assert "damaged" not in caplog.text
