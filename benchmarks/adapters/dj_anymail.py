"""django-post-office, as configured for SMTP, with django-anymail's backend for a provider's HTTP API."""

from __future__ import annotations

import os

from django.conf import settings

from benchmarks.adapters.common import CONFIG, HOST
from benchmarks.adapters.dj_post_office import enqueue, enqueue_many, setup, work

__all__ = ["enqueue", "enqueue_many", "setup", "work"]

URL = f"http://{HOST}:{CONFIG['smtp_port']}"
KEY = "made-up"

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": HOST}
settings.EMAIL_BACKEND = f"anymail.backends.{CONFIG['provider'].replace('ses', 'amazon_ses')}.EmailBackend"
settings.ANYMAIL = {
    "AMAZON_SES_CLIENT_PARAMS": {
        "endpoint_url": URL,
        "region_name": "eu-west-1",
        "aws_access_key_id": KEY,
        "aws_secret_access_key": KEY,
    },
    "MAILGUN_API_KEY": KEY,
    "MAILGUN_API_URL": f"{URL}/v3",
    "POSTMARK_SERVER_TOKEN": KEY,
    "POSTMARK_API_URL": URL,
    "RESEND_API_KEY": KEY,
    "RESEND_API_URL": URL,
    "SENDGRID_API_KEY": KEY,
    "SENDGRID_API_URL": f"{URL}/v3",
}
