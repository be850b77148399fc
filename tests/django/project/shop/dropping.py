"""Django drops its test database after this, which a connection that is still open would prevent."""

from django.core.management import call_command
from django.test import TransactionTestCase

from mailq import Queue
from shop.jobs import Write, WriteLater
from shop.models import Note


class Worker(TransactionTestCase):
    def test_jobs_leave_no_connection_open(self):
        Queue.push_many(Write, ["a", "b", "c"])
        Queue.push(WriteLater, "d")
        call_command("mailq", "worker", "--drain", "--quiet")
        assert Note.objects.count() == 4
