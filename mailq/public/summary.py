"""What the public app serves under some settings, in words."""

from __future__ import annotations

from mailq.settings import Settings
from mailq.settings.named import chain, configured, off_chain


def describe_routes(settings: Settings) -> list[str]:
    lines = []
    for relay in filter(None, [*chain(settings), *(configured(settings, name) for name in off_chain(settings))]):
        if provider := relay.settings.provider:
            trouble = "" if relay.settings.mail_webhook_secret else ", all refused until MAIL_WEBHOOK_SECRET is set"
            lines.append(f"/events/{relay.name}: events from {provider}{relay.reword(trouble)}")
    if settings.mail_relay_lookup:
        lines.append("/events/NAME: events for the relays that mail_relay_lookup describes")
    if settings.mailq_secret_key:
        lines.append("/unsubscribe/...: the unsubscribe pages")
    return lines or ["nothing yet: webhooks need a relay at a provider, and unsubscribe pages need MAILQ_SECRET_KEY"]
