"""The public app's routes. Every server and framework comes to `handle`."""

from __future__ import annotations

import logging
from importlib import import_module

from mailq.errors import ConfigError, StoreError
from mailq.public.messages import MAX_BODY, Request, Response, text

RETRY_AFTER_S = 30

# A path is /NAME/ARGUMENT. Each name has its methods, and a module with `respond(request, argument)`.
_ROUTES = {
    "events": (("POST",), "mailq.public.webhook"),
    "unsubscribe": (("GET", "HEAD", "POST"), "mailq.public.unsubscribe"),
}

TOO_LARGE = text(413, f"the request is over {MAX_BODY >> 20} MB")

log = logging.getLogger("mailq")


def handle(request: Request) -> Response:
    """Blocks while the store is used."""
    if request.method != "HEAD":
        return _route(request)
    response = _route(request._replace(method="GET"))
    return response._replace(body=b"", headers={**response.headers, "Content-Length": str(len(response.body))})


def _route(request: Request) -> Response:
    name, _, argument = request.path.strip("/").partition("/")
    if name not in _ROUTES or not argument or "/" in argument:
        return text(404, "there is no such page")
    methods, module = _ROUTES[name]
    if request.method not in methods:
        return text(405, f"this address takes only {', '.join(methods)}", {"Allow": ", ".join(methods)})
    if len(request.body) > MAX_BODY:
        return TOO_LARGE
    try:
        response: Response = import_module(module).respond(request, argument)
    except (StoreError, ConfigError) as error:  # its words may name the store, so they go only to the log
        log.error("can't serve /%s: %s", name, error)
        return text(503, "this can't be done now; please try again later", {"Retry-After": str(RETRY_AFTER_S)})
    return response
