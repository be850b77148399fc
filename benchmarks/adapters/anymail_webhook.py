"""Anymail's webhook views, with no middleware, and a receiver that saves a row for each event."""

from __future__ import annotations

import warnings
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application

OPTIONS = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL", "transaction_mode": "IMMEDIATE"}


def create_app(secret: str, sendgrid_key: str) -> Any:
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3", "OPTIONS": OPTIONS, "CONN_MAX_AGE": None}
    keys = {"MAILGUN_WEBHOOK_SIGNING_KEY": secret, "SENDGRID_TRACKING_WEBHOOK_VERIFICATION_KEY": sendgrid_key}
    settings.configure(
        ALLOWED_HOSTS=["127.0.0.1"], ROOT_URLCONF=__name__, DATABASES={"default": database}, ANYMAIL=keys
    )
    warnings.simplefilter("ignore")
    app = get_wsgi_application()

    from anymail.signals import tracking
    from anymail.webhooks import mailgun, postmark, sendgrid
    from django.db import connection, models
    from django.urls import path

    class Event(models.Model):
        kind = models.CharField(max_length=20)
        recipient = models.CharField(max_length=320)
        job_id = models.CharField(max_length=32, db_index=True)
        reason = models.TextField(null=True)
        at = models.DateTimeField()

        class Meta:
            app_label = "bench"

    def save(event: Any, **_: Any) -> None:
        fields = {"kind": event.event_type, "recipient": event.recipient, "reason": event.mta_response}
        Event.objects.create(job_id=event.metadata["mailq_id"], at=event.timestamp, **fields)

    with connection.schema_editor() as editor:
        editor.create_model(Event)
    tracking.connect(save, weak=False)
    urlpatterns[:] = [
        path("postmark/tracking/", postmark.PostmarkTrackingWebhookView.as_view(basic_auth=[f"mailq:{secret}"])),
        path("mailgun/tracking/", mailgun.MailgunTrackingWebhookView.as_view()),
        path("sendgrid/tracking/", sendgrid.SendGridTrackingWebhookView.as_view()),
    ]
    return app


urlpatterns: list[Any] = []
