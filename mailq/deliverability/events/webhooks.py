"""Takes a provider's post: checks it with the relay's secret, and reports its events."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from importlib import import_module

from msgspec.structs import replace

from mailq.deliverability.events.model import digest
from mailq.deliverability.events.providers.base import Forged, Parsed, Post, Refused, Unauthorized
from mailq.deliverability.events.report import report
from mailq.jobs.store import Store, Swap
from mailq.settings import Settings
from mailq.settings.named import DEFAULT, NamedRelay, UnknownRelay, chain, configured, find

_RELAY_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_NONCE = "webhook-nonce:"


class NoWebhook(Refused):
    status = 404


def receive(settings: Settings, store: Callable[[], Store], name: str, headers: Mapping[str, str], body: bytes) -> int:
    """Returns how many events were new. After a `StoreError` or `ConfigError`, the post should come again.

    The store is opened only for a post that has proved itself.
    """
    relay, via = _relay(settings, name)
    provider, secret = relay.settings.provider, relay.settings.mail_webhook_secret
    if not provider:
        raise NoWebhook("this relay is at no provider whose webhook mailq reads")
    if not secret:  # Postmark gives up at a 403
        refusal = Unauthorized if provider == "postmark" else Forged
        raise refusal(relay.reword("no event is accepted until MAIL_WEBHOOK_SECRET is set"))
    read: Callable[[Post], Parsed] = import_module(f"{__package__}.providers.{provider}").read
    try:
        parsed = read(Post(headers, body, secret.get_secret_value(), time.time()))
    except Refused as refusal:
        raise type(refusal)(relay.reword(str(refusal))) from None
    events = [replace(event, from_provider=True, via=via) for event in parsed.events]
    return report(store(), events, _spend_nonce(store(), parsed)) if events or parsed.nonce else 0


def _relay(settings: Settings, name: str) -> tuple[NamedRelay, str]:
    """Also the name that its mail must have given, if it is a tenant's, who must not speak of others' mail."""
    if _RELAY_NAME.fullmatch(name):
        if name == DEFAULT and len(settings.mail_relays) == 1:
            return chain(settings)[0], ""
        if relay := configured(settings, name):
            return relay, ""
        try:
            return find(settings, name), name.lower()
        except UnknownRelay:
            pass
    raise NoWebhook("there is no relay of that name; the address is /events/NAME, or /events/default for the only one")


def _spend_nonce(store: Store, parsed: Parsed) -> list[Swap]:
    """The provider may repeat its own post, but nobody may put its signature on other events."""
    if not parsed.nonce:
        return []
    name, content = _NONCE + digest(parsed.nonce), f'"{digest(parsed.events)}"'
    if (seen := store.get([name]).get(name)) not in (None, content):
        raise Forged("the signature has been used for another event")
    return [] if seen else [Swap(name, None, content, round(parsed.nonce_expires_s * 1000) + 3_600_000)]
