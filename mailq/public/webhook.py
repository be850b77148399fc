"""`POST /events/RELAY`: a provider's webhook."""

from __future__ import annotations

import logging
import time

from mailq.deliverability.events.providers.base import Refused
from mailq.deliverability.events.webhooks import receive
from mailq.public.messages import Request, Response, text
from mailq.runtime.app import current
from mailq.words import counted

QUIET_S = 60  # for which a refusal is not logged again, since anyone can post

log = logging.getLogger("mailq")
_logged_at: dict[tuple[int, str], float] = {}


def respond(request: Request, relay: str) -> Response:
    app = current()
    try:
        new = receive(app.settings, lambda: app.store, relay, request.headers, request.body)
    except Refused as refusal:
        _warn(refusal)
        challenge = {"WWW-Authenticate": 'Basic realm="mailq"'} if refusal.status == 401 else {}
        return text(refusal.status, str(refusal), challenge)
    return text(200, f"stored {counted(new, 'new event')}")


def _warn(refusal: Refused) -> None:
    kind, now = (refusal.status, str(refusal)[:30]), time.monotonic()
    if kind not in _logged_at or now > _logged_at[kind] + QUIET_S:
        _logged_at[kind] = now
        log.warning("a post to /events was answered %d: %s", refusal.status, refusal)
