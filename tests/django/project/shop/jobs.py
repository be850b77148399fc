import os
import time
from contextlib import suppress

from asgiref.sync import sync_to_async
from django.core.mail import send_mail
from django.db import Error, connection, transaction

from mailq import Job
from shop.models import Note


class Write(Job):
    def handle(self, data):
        with transaction.atomic():
            Note.objects.create(text=data)
            send_mail(data, "Written.", None, ["ann@example.org"])
        return os.getpid()


class WriteLater(Job):
    async def handle(self, data):
        await Note.objects.acreate(text=data)
        return await Note.objects.filter(text=data).acount()


class BreakConnection(Job):
    """Loses its connection and notices, as at a server's restart."""

    def handle(self, data):
        Note.objects.count()
        connection.connection.close()
        with suppress(Error):
            Note.objects.count()


class Hang(Job):
    timeout, max_attempts = 0.1, 1

    async def handle(self, data):
        await sync_to_async(self.wait)()

    def wait(self):
        while not os.path.exists("release"):
            time.sleep(0.01)
