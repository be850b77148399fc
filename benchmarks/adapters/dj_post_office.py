"""django-post-office: batches of 500, eight connections, failures-only logging."""

from __future__ import annotations

import os
from typing import Any

from django.core.management import call_command
from django.db import transaction

from benchmarks.adapters.common import CONFIG, CONNECTIONS
from benchmarks.adapters.django_base import configure
from benchmarks.workload import ATTACHMENT_NAME, SENDER, Mail

PROCESSES = CONFIG.get("processes", 1)
configure(
    "post_office",
    POST_OFFICE={"BATCH_SIZE": 500, "THREADS_PER_PROCESS": CONNECTIONS // PROCESSES, "LOG_LEVEL": 1},
)

from post_office import mail as post_office  # noqa: E402


def arguments(mail: Mail) -> dict[str, Any]:
    return {
        "recipients": [mail["to"]],
        "sender": SENDER,
        "subject": mail["subject"],
        "message": mail["text"],
        "html_message": mail["html"],
        "headers": {"X-Seq": str(mail["seq"])},
        "attachments": {ATTACHMENT_NAME: mail["attachment"]} if mail["attachment"] else None,
    }


def setup() -> None:
    call_command("migrate", verbosity=0)


def enqueue(mail: Mail) -> None:
    post_office.send(**arguments(mail))


def enqueue_many(mails: list[Mail]) -> None:
    with transaction.atomic():
        if mails[0]["attachment"]:  # send_many() takes no attachments
            for mail in mails:
                enqueue(mail)
        else:
            post_office.send_many([arguments(mail) for mail in mails])


def work() -> None:
    call_command("send_queued_mail", processes=PROCESSES, lockfile=os.path.abspath("lock"))
