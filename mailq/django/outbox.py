"""The test kit's stand-in app, with its mail ending in Django's `mail.outbox`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.core import mail

from mailq.runtime.app import App
from mailq.testing.caught import CaughtMail
from mailq.testing.stand_ins import stand_in

_NOT_EXTRA = ("from", "to", "cc", "reply-to", "subject", "mime-version", "content-type", "content-transfer-encoding")


@contextmanager
def scratch_app() -> Iterator[App]:
    with tempfile.TemporaryDirectory(prefix="mailq-test-") as folder:
        app, _, driver = stand_in(Path(folder), {})
        driver.sent = _IntoOutbox()
        with closing(app):
            yield app


class _IntoOutbox(list[CaughtMail]):
    def append(self, caught: CaughtMail) -> None:
        mail.outbox.append(_as_django(caught))  # looked up each time, since tests replace the list


def _as_django(caught: CaughtMail) -> mail.EmailMultiAlternatives:
    return mail.EmailMultiAlternatives(
        subject=caught.subject,
        body=caught.text or "",
        from_email=caught.from_,
        to=caught.to,
        cc=caught.cc,
        bcc=caught.bcc,
        reply_to=caught.reply_to,
        headers={name: str(value) for name, value in caught.message.items() if name.lower() not in _NOT_EXTRA},
        alternatives=[] if caught.html is None else [(caught.html, "text/html")],
        attachments=[(file.name, file.data, file.content_type) for file in caught.attachments],
    )
