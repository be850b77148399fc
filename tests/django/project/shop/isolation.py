"""Run by Django's runner and by pytest-django, in a project that has a real relay and store."""

from contextlib import suppress

from django.core import mail
from django.core.management import call_command
from django.db import connection, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

from mailq import InvalidMail, Mail, Queue
from mailq.django import EmailBackend
from mailq.testing import capture
from shop.jobs import Write
from shop.models import Note

HELLO = Mail.to("Zoë <zoe@example.org>").bcc("audit@example.org").subject("Hello").text("Hi\nthere")


def subjects():
    Queue.work_all()
    return [message.subject for message in mail.outbox]


class WithoutDatabase(SimpleTestCase):
    def test_send_ends_in_the_outbox(self):
        HELLO.html("<p>Hi</p>").attach(b"%PDF", "a.pdf").header("X-Tag", "t").send()
        (message,) = mail.outbox
        assert (message.to, message.bcc, message.body) == (
            ["zoe@example.org"],
            ["audit@example.org"],
            "Hi\nthere",
        )
        assert (message.alternatives, message.extra_headers["X-Tag"]) == ([("<p>Hi</p>", "text/html")], "t")
        assert message.attachments == [("a.pdf", b"%PDF", "application/pdf")]

    def test_each_test_starts_with_an_empty_queue(self):
        assert Queue.pending_count() == 0
        HELLO.queue()
        mail.outbox = []
        assert Queue.pending_count() == 1

    test_and_so_does_the_next = test_each_test_starts_with_an_empty_queue

    def test_what_production_refuses_is_refused(self):
        good, bad = (mail.EmailMessage("Hi", "x", None, [to]) for to in ("ann@example.org", "a..b@example.org"))
        with self.assertRaisesMessage(InvalidMail, "a..b@example.org"):
            mail.send_mass_mail([(one.subject, one.body, None, one.to) for one in (good, bad)])
        assert mail.outbox == []
        with self.assertLogs("mailq", "ERROR"):
            assert bad.send(fail_silently=True) == 0
        assert good.send() == 1
        assert [(type(one), one.to) for one in mail.outbox] == [(mail.EmailMessage, good.to)]
        assert Queue.pending_count() == 0

    def test_the_real_backend_is_harmless_too(self):
        EmailBackend().send_messages([mail.EmailMessage("Direct", "x", None, ["ann@example.org"])])
        assert mail.outbox == []
        assert subjects() == ["Direct"]


class Rollbacks:
    def test_only_what_was_committed_goes(self):
        with transaction.atomic():
            HELLO.subject("kept").queue()
            with suppress(KeyError), transaction.atomic():
                HELLO.subject("inner").queue()
                raise KeyError
            assert Queue.pending_count() == 0
        with suppress(KeyError), transaction.atomic():
            with transaction.atomic():
                HELLO.subject("outer").queue(connection=connection)
            raise KeyError
        assert subjects() == ["kept"]

    def test_a_job_sees_the_tests_data(self):
        Queue.push(Write, "job")
        assert subjects() == ["job"]
        assert Note.objects.get().text == "job"


class InTestCase(Rollbacks, TestCase):
    def test_mailqs_own_outbox_sees_a_commit_too(self):
        with capture() as outbox:
            with transaction.atomic():
                HELLO.queue()
                outbox.assert_no_mail()
            outbox.assert_queued("zoe@example.org")

    def test_captured_callbacks_queue_nothing_twice(self):
        with self.captureOnCommitCallbacks(execute=True), transaction.atomic():
            HELLO.queue()
        assert subjects() == ["Hello"]


class InTransactionTestCase(Rollbacks, TransactionTestCase):
    def test_the_worker_command_stays_in_the_test(self):
        Queue.push(Write, "job")
        call_command("mailq", "worker", "--drain", "--quiet", "--pool", "process")
        assert [message.subject for message in mail.outbox] == ["job"]
