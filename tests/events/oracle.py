"""Gives the posts on stdin to django-anymail's views, and prints each event's kind, recipient and time."""

import json
import sys
import warnings

import django
from django.conf import settings

settings.configure(ALLOWED_HOSTS=["*"])
django.setup()
warnings.simplefilter("ignore")


def view(name, secret):
    from anymail.webhooks import amazon_ses, mailgun, postmark, resend, sendgrid

    return {
        "mailgun": lambda: mailgun.MailgunTrackingWebhookView.as_view(webhook_signing_key=secret),
        "postmark": lambda: postmark.PostmarkTrackingWebhookView.as_view(basic_auth=[f"mailq:{secret}"]),
        "sendgrid": lambda: sendgrid.SendGridTrackingWebhookView.as_view(tracking_webhook_verification_key=secret),
        "resend": lambda: resend.ResendTrackingWebhookView.as_view(signing_secret=secret),
        "ses": amazon_ses.AmazonSESTrackingWebhookView.as_view,
    }[name]()


def main():
    from anymail.signals import tracking
    from django.test import RequestFactory
    from sendgrid.helpers.eventwebhook import EventWebhook

    events = []
    tracking.connect(lambda event, **_: events.append(event), weak=False)
    for name, secret, headers, body in json.load(sys.stdin):
        request = RequestFactory().post("/", body, "application/json", headers=headers)
        assert view(name, secret)(request).status_code == 200
        if name == "sendgrid":
            timestamp, signature = headers.values()
            assert EventWebhook(secret).verify_signature(body, signature, timestamp)
    print(json.dumps([[event.event_type, event.recipient, event.timestamp.timestamp()] for event in events]))


main()
