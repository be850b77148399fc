"""Send mail through a durable queue, and run any other background job on it."""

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

__version__ = "0.1.0"

__all__ = [
    "Address",
    "ConfigError",
    "DeliveryError",
    "Fail",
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
    "TemplateError",
    "configure",
]
