"""The public app's routes. Every server and framework comes here."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from mailq.deliverability.events.providers.base import Parsed
from mailq.errors import ConfigError, StoreError
from mailq.public import webhook
from mailq.public.messages import MAX_BODY, Request, Response, text

RETRY_AFTER_S = 30
TOO_LARGE = text(413, f"the request is over {MAX_BODY >> 20} MB")

_METHODS = {"events": ("POST",), "unsubscribe": ("GET", "HEAD", "POST")}  # a path is /NAME/ARGUMENT

log = logging.getLogger("mailq")


def handle(request: Request) -> Response:
    """Blocks while the store is used."""
    return handle_together([request])[0]


def handle_together(requests: Sequence[Request]) -> list[Response]:
    """The events of all the webhooks among them are stored in one write."""
    results = list(map(_route, requests))
    posts = [one for one in results if isinstance(one, Parsed)]
    try:
        stored = iter(webhook.store(posts) if posts else ())
    except (StoreError, ConfigError) as error:
        stored = iter([_try_later("events", error)] * len(posts))
    responses = [next(stored) if isinstance(one, Parsed) else one for one in results]
    return [
        _without_body(one) if asked.method == "HEAD" else one for asked, one in zip(requests, responses, strict=True)
    ]


def can_go_together(request: Request) -> bool:
    """Whether it would hold up no other request."""
    name, argument = _split(request)
    return name == "events" and webhook.checks_quickly(argument)


def _route(request: Request) -> Response | Parsed:
    name, argument = _split(request)
    if name not in _METHODS or not argument or "/" in argument:
        return text(404, "there is no such page")
    if request.method not in _METHODS[name]:
        allowed = ", ".join(_METHODS[name])
        return text(405, f"this address takes only {allowed}", {"Allow": allowed})
    if len(request.body) > MAX_BODY:
        return TOO_LARGE
    try:
        if name == "events":
            return webhook.check(request, argument)
        from mailq.public import unsubscribe  # late, since it needs the template engine

        return unsubscribe.respond(request, argument)
    except (StoreError, ConfigError) as error:
        return _try_later(name, error)


def _split(request: Request) -> tuple[str, str]:
    name, _, argument = request.path.strip("/").partition("/")
    return name, argument


def _try_later(name: str, error: Exception) -> Response:
    """The error's words may name the store, so they go only to the log."""
    log.error("can't serve /%s: %s", name, error)
    return text(503, "this can't be done now; please try again later", {"Retry-After": str(RETRY_AFTER_S)})


def _without_body(response: Response) -> Response:
    return response._replace(body=b"", headers={**response.headers, "Content-Length": str(len(response.body))})
