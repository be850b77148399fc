"""Send mail through a durable queue, and run any other background job on it."""

from mailq.api.events import report_event
from mailq.api.mail import Mail
from mailq.api.queue import Queue
from mailq.api.suppressions import Suppressed, Suppressions
from mailq.deliverability.events.model import Event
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
from mailq.jobs.hooks import Failure
from mailq.jobs.info import JobInfo
from mailq.jobs.outcome import Fail, Retry
from mailq.message.address import Address
from mailq.rendering import add_template_filter, add_template_global
from mailq.runtime.app import configure

__version__ = "0.1.0"

__all__ = [
    "Address",
    "ConfigError",
    "DeliveryError",
    "Event",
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
    "report_event",
]
