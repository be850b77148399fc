"""Postmark's webhook. It signs nothing, so its address carries a password for basic authentication."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field

from mailq.deliverability.events.model import EventKind, ReportedEvent
from mailq.deliverability.events.providers import base
from mailq.deliverability.events.providers.base import Parsed, Post, Unauthorized
from mailq.drivers.http import JOB_ID_FIELD

_NO_MAILBOX = ("HardBounce", "BadEmailAddress")
# By a bounce's type. Any other is a bounce; None is a reply that says nothing of the delivery.
_BOUNCES: dict[str, EventKind | None] = {
    **dict.fromkeys(["Transient", "DnsError"], "deferred"),
    **dict.fromkeys(["ManuallyDeactivated", "Unconfirmed", "SMTPApiError", "TemplateRenderingFailed"], "failed"),
    **dict.fromkeys(["AutoResponder", "AddressChange", "ChallengeVerification", "OpenRelayTest"], None),
    **dict.fromkeys(["Subscribe", "InboundError", "Unknown"], None),
    "SpamComplaint": "complained",
    "Unsubscribe": "unsubscribed",
}


class _Record(Struct, rename="pascal"):
    record_type: str
    id: int | str | None = field(default=None, name="ID")
    message_id: str | None = field(default=None, name="MessageID")
    type: str | None = None
    email: str | None = None
    recipient: str | None = None
    details: str | None = None
    description: str | None = None
    metadata: dict[str, Any] | None = None
    suppress_sending: bool = False
    suppression_reason: str | None = None
    bounced_at: str | None = None
    delivered_at: str | None = None
    changed_at: str | None = None


def read(post: Post) -> Parsed:
    scheme, _, credentials = post.headers.get("authorization", "").partition(" ")
    password = base.unbase64(credentials.strip()).partition(b":")[2]
    if scheme.lower() != "basic" or not base.is_equal(password, post.secret):
        raise Unauthorized("the password is wrong; write the webhook's address as https://mailq:SECRET@HOST/...")
    record = base.decode(post.body, _Record)
    if not (kind := _kind(record)):
        return Parsed([])
    recipient, details = base.bare_address(record.email or record.recipient or ""), record.details or ""
    event = ReportedEvent(
        kind,
        recipient,
        job_id=base.first_text((record.metadata or {}).get(JOB_ID_FIELD)),
        relay_id=record.message_id or "",
        reason=details or record.description or "",
        at=base.milliseconds(record.bounced_at or record.delivered_at or record.changed_at),
        id=str(record.id or ""),
        no_mailbox=record.type in _NO_MAILBOX and base.proves_no_mailbox(recipient, details, base.NO_MAILBOX),
    )
    return Parsed([event])


def _kind(record: _Record) -> EventKind | None:
    match record.record_type:
        case "Delivery":
            return "delivered"
        case "Bounce":
            return _BOUNCES.get(record.type or "", "bounced")
        case "SpamComplaint":
            return "complained"
        # A change for a bounce or a complaint only repeats that event.
        case "SubscriptionChange" if record.suppress_sending and record.suppression_reason == "ManualSuppression":
            return "unsubscribed"
    return None
