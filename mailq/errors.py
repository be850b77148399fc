"""Every error that mailq raises."""

from __future__ import annotations

from dataclasses import dataclass, field


class MailqError(Exception):
    """The base of all mailq's errors."""


class ConfigError(MailqError):
    """A setting is missing or wrong."""


class InvalidMail(MailqError, ValueError):
    """The mail can't be sent as written. Nothing was queued."""


class InvalidJob(MailqError, ValueError):
    """The job, its data or one of its options is wrong. Nothing was queued."""


class InvalidMailOption(InvalidMail, InvalidJob):
    """A wrong option to `Mail.queue()`: a fault of the mail and of its job alike."""


class TemplateError(MailqError):
    """A template is missing or failed to render. Nothing was queued."""


class StoreError(MailqError):
    """The store can't be read or written."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What the relay answered to `send()`. `refused` and `deferred` map an address to the reason."""

    message_id: str
    accepted: list[str]
    reply: str
    refused: dict[str, str] = field(default_factory=dict)
    deferred: dict[str, str] = field(default_factory=dict)


class DeliveryError(MailqError):
    """`send()` did not reach every recipient. `receipt` says who has a copy."""

    def __init__(self, message: str, receipt: Receipt) -> None:
        Exception.__init__(self, message, receipt)
        self.receipt = receipt

    def __str__(self) -> str:
        return str(self.args[0])
