"""mailq as for a newsletter: in a batch, on a list, and with the content kept."""

from __future__ import annotations

import os

from benchmarks.adapters.mailq_public import connect, work
from benchmarks.scratch import build
from benchmarks.workload import Mail as Input
from mailq import Mail, Suppressions
from mailq.message.lists import RENDERED_URL

__all__ = ["connect", "enqueue_many", "setup", "work"]

os.environ |= {
    "MAIL_KEEP_CONTENT": "30d",
    "MAILQ_PUBLIC_URL": "https://mail.sender.test",
    "MAILQ_SECRET_KEY": "a key for the benchmark alone",
}


def setup() -> None:
    Suppressions.add((f"user{n}@elsewhere.test" for n in range(1000)), mailing_list="news")


def on_list(mail: Input) -> Mail:
    """With the link in both bodies, as a template would put it there."""
    mail["text"] += f"Unsubscribe: {RENDERED_URL}\n"
    mail["html"] = mail["html"].replace("</body>", f'<a href="{RENDERED_URL}">Unsubscribe</a></body>')
    return build(mail).mailing_list("news")


def enqueue_many(mails: list[Input]) -> None:
    Mail.queue_many(map(on_list, mails), batch="january")
