"""Send mail through a durable queue, and run any other background job on it."""

from mailq.alerts.hooks import Failure
from mailq.app import configure
from mailq.errors import (
    ConfigError,
    DeliveryError,
    InvalidJob,
    InvalidMail,
    MailqError,
    Receipt,
    StoreError,
    TemplateError,
)
from mailq.jobs.definition import Job
from mailq.jobs.ending import Fail, Retry
from mailq.jobs.info import JobInfo
from mailq.mail import Mail
from mailq.message.address import Address
from mailq.queue import Queue
from mailq.rendering import add_template_filter, add_template_global
from mailq.suppressions import Suppressed, Suppressions

__version__ = "0.1.0"

__all__ = [
    "Address",
    "ConfigError",
    "DeliveryError",
    "Fail",
    "Failure",
    "InvalidJob",
    "InvalidMail",
    "Job",
    "JobInfo",
    "Mail",
    "MailqError",
    "Queue",
    "Receipt",
    "Retry",
    "StoreError",
    "Suppressed",
    "Suppressions",
    "TemplateError",
    "add_template_filter",
    "add_template_global",
    "configure",
]
