"""`POST /events/RELAY`: a provider's webhook."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from functools import lru_cache

from mailq.deliverability.events.providers.base import Parsed, Refused
from mailq.deliverability.events.webhooks import Webhooks, store_posts
from mailq.errors import ConfigError
from mailq.public.messages import Request, Response, text
from mailq.runtime.app import App, current
from mailq.words import counted

QUIET_S = 60  # for which a refusal is not logged again, since anyone can post

log = logging.getLogger("mailq")
_logged_at: dict[tuple[int, str], float] = {}


def check(request: Request, relay: str) -> Response | Parsed:
    """A refusal, or what is to be stored. The store is not touched for a post that has not proved itself."""
    try:
        return _webhooks(current()).check(relay, request.headers, request.body)
    except Refused as refusal:
        return _refuse(refusal)


def checks_quickly(relay: str) -> bool:
    try:
        return _webhooks(current()).checks_quickly(relay)
    except ConfigError:
        return False


def store(posts: Sequence[Parsed]) -> list[Response]:
    return [
        _refuse(result) if isinstance(result, Refused) else text(200, f"stored {counted(result, 'new event')}")
        for result in store_posts(current().store, posts)
    ]


@lru_cache(maxsize=1)
def _webhooks(app: App) -> Webhooks:
    return Webhooks(app.settings)


def _refuse(refusal: Refused) -> Response:
    kind, now = (refusal.status, str(refusal)[:30]), time.monotonic()
    if kind not in _logged_at or now > _logged_at[kind] + QUIET_S:
        _logged_at[kind] = now
        log.warning("a post to /events was answered %d: %s", refusal.status, refusal)
    challenge = {"WWW-Authenticate": 'Basic realm="mailq"'} if refusal.status == 401 else {}
    return text(refusal.status, str(refusal), challenge)
