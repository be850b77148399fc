"""A queued mail's result, as `Queue.result` returns it."""

from __future__ import annotations

from typing import TypedDict

from mailq.delivery.progress import Status


class RecipientOutcome(TypedDict):
    status: Status
    reply: str  # the relay's answer, or why it was not asked


class MailResult(TypedDict):
    message_id: str
    recipients: dict[str, RecipientOutcome]  # by address
