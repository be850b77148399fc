"""django-mailer with Django's SMTP backend. It sends serially by design."""

from __future__ import annotations

from pathlib import Path

from django.core.mail import EmailMultiAlternatives, get_connection
from django.core.management import call_command

from benchmarks.adapters.django_base import configure
from benchmarks.workload import ATTACHMENT_NAME, SENDER, Mail

configure("mailer", EMAIL_BACKEND="mailer.backend.DbBackend")


def build(mail: Mail) -> EmailMultiAlternatives:
    headers = {"X-Seq": str(mail["seq"])}
    message = EmailMultiAlternatives(mail["subject"], mail["text"], SENDER, [mail["to"]], headers=headers)
    message.attach_alternative(mail["html"], "text/html")
    if mail["attachment"]:
        message.attach(ATTACHMENT_NAME, Path(mail["attachment"]).read_bytes(), "application/octet-stream")
    return message


def setup() -> None:
    call_command("migrate", verbosity=0)


def enqueue(mail: Mail) -> None:
    build(mail).send()


def enqueue_many(mails: list[Mail]) -> None:
    get_connection().send_messages([build(mail) for mail in mails])


def work() -> None:
    call_command("runmailer")
