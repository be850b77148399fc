"""The public app in the two forms that Python's web servers and frameworks take: ASGI and WSGI."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any

from mailq.deliverability.events.gathering import Gatherer
from mailq.jobs import integration
from mailq.public.messages import MAX_BODY, Request, Response
from mailq.public.routes import TOO_LARGE, can_go_together, handle, handle_together

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]


async def asgi_app(scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]) -> None:
    """Providers' webhooks and the unsubscribe pages, to mount in an ASGI app."""
    if scope["type"] != "http" or not (response := await _asgi_response(scope, receive)):
        return
    headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in response.header_list()]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": response.body})


def wsgi_app(environ: dict[str, Any], start_response: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    """Providers' webhooks and the unsubscribe pages, to mount in a WSGI app."""
    response = _wsgi_response(environ)
    start_response(f"{response.status} {HTTPStatus(response.status).phrase}", response.header_list())
    return [response.body]


async def _asgi_response(scope: Message, receive: Receive) -> Response | None:
    """None if the client has gone."""
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in scope["headers"]}
    if _declared_length(headers) > MAX_BODY:
        return TOO_LARGE
    body, more = bytearray(), True
    while more and len(body) <= MAX_BODY:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        body += message.get("body", b"")
        more = message.get("more_body", False)
    path = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
    request = Request(scope["method"], path, headers, bytes(body), scope.get("query_string", b"").decode("latin-1"))
    if not can_go_together(request):
        return await integration.active.off_loop(partial(handle, request))
    responses, place = await _gatherer(asyncio.get_running_loop()).add(request)
    return responses[place]


@lru_cache(maxsize=8)
def _gatherer(_: asyncio.AbstractEventLoop) -> Gatherer[Request, list[Response]]:
    return Gatherer(handle_together)


def _wsgi_response(environ: dict[str, Any]) -> Response:
    headers = {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
    }
    if (length := _declared_length(headers)) > MAX_BODY:
        return TOO_LARGE
    if not length and environ.get("wsgi.input_terminated"):  # otherwise a read past the stated length could hang
        length = MAX_BODY + 1
    body = bytearray()
    while len(body) < length and (chunk := environ["wsgi.input"].read(length - len(body))):
        body += chunk
    path = environ.get("PATH_INFO", "").encode("latin-1").decode(errors="replace")
    return handle(Request(environ["REQUEST_METHOD"], path, headers, bytes(body), environ.get("QUERY_STRING", "")))


def _declared_length(headers: Mapping[str, str]) -> int:
    length = headers.get("content-length", "")
    return int(length[:20]) if length.isdecimal() else 0
