"""Routing, authentication and responses, shared by the dashboard and the inbox."""

from __future__ import annotations

import logging
import mimetypes
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, Router

from mailq.dashboard.request import RequestContext, static_files
from mailq.errors import InvalidMail, MailqError, StoreError, TemplateError

log = logging.getLogger("mailq")

MAX_FORM = 64 << 10

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would come with `Origin: null`
    "X-Content-Type-Options": "nosniff",
}


class Page(NamedTuple):
    """One route. `show` runs in a thread, so it may wait for the store."""

    path: str
    show: Callable[[RequestContext], Response]
    method: str = "GET"
    public: bool = False


class Download(StreamingResponse):
    """A file that is made while it is sent."""

    def __init__(self, name: str, chunks: Iterator[bytes], media_type: str) -> None:
        super().__init__(
            chunks, 200, {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}, media_type
        )
        self.chunks = chunks  # for a server without an event loop


class Auth(Protocol):
    """An authentication method, which decides who may see the pages that are not public."""

    def pages(self) -> Sequence[Page]:
        """Its own, such as one to sign in."""

    async def stop(self, ctx: RequestContext) -> Response | None:
        """The response to a request that is refused."""


def site(name: str, pages: Sequence[Page], auth: Auth, menu: Sequence[tuple[str, str]]) -> Router:
    """A bare router, so that where it is mounted `request.app` is still the user's."""
    shared = {"site": name, "menu": menu, "signs_in": bool(auth.pages()), "home": None}

    def endpoint(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def serve(request: Request) -> Response:
            ctx = RequestContext(request, shared)
            try:
                _check_post(ctx)
                if not page.public and (refusal := await auth.stop(ctx)):
                    return _guarded(refusal)
                body = await read_body(request) if page.method == "POST" else b""
            except (HTTPException, MailqError) as error:
                return _guarded(_error_page(ctx, page, error))
            return await run_in_threadpool(answer_now, ctx, page, body)

        return serve

    pages = with_common_pages([*auth.pages(), *pages])
    return Router([Route(page.path, endpoint(page), methods=[page.method]) for page in pages])


def with_common_pages(pages: Sequence[Page]) -> list[Page]:
    return [*pages, Page("/static/{name}", _static, public=True), Page("/{rest:path}", _unknown)]


def answer_now(ctx: RequestContext, page: Page, body: bytes) -> Response:
    """For a visitor who has been let in. It blocks."""
    try:
        _check_post(ctx)
        ctx.form = form_in(body)
        return _guarded(page.show(ctx))
    except (HTTPException, MailqError) as error:
        return _guarded(_error_page(ctx, page, error))


def _guarded(response: Response) -> Response:
    for header, value in _HEADERS.items():
        response.headers.setdefault(header, value)
    return response


def _error_page(ctx: RequestContext, page: Page, error: HTTPException | MailqError) -> Response:
    if isinstance(error, HTTPException):
        response = ctx.render("error", error.status_code, words=error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InvalidMail | TemplateError):  # a damaged mail, or a mistake in a template
        return ctx.render("error", 422, words=str(error))
    log.warning("%s: %s", ctx.path, error)
    words = "mailq can't answer; its log says why." if page.public else str(error)
    return ctx.render("error", 503 if isinstance(error, StoreError) else 500, words=words)


def _check_post(ctx: RequestContext) -> None:
    if ctx.request.method == "POST" and not _is_our_own(ctx.request):
        raise HTTPException(403, "This request came from another site, so nothing was done.")
    if ctx.request.method == "POST" and ctx.read_only:
        raise HTTPException(403, "You may look, but not change anything.")


def _is_our_own(request: Request) -> bool:
    """By the two headers that a page can't forge. Browsers send the first only over HTTPS and to loopback."""
    if fetch_site := request.headers.get("sec-fetch-site"):
        return fetch_site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host", "unknown")


async def read_body(request: Request) -> bytes:
    """It stops once there is too much for a form."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM:
            break
    return bytes(body)


def form_in(body: bytes) -> QueryParams:
    if len(body) > MAX_FORM:
        raise HTTPException(413, f"The form is larger than {MAX_FORM >> 10} KB.")
    return QueryParams(body)


def _static(ctx: RequestContext) -> Response:
    if (content := static_files().get(ctx["name"])) is None:
        return _unknown(ctx)
    return Response(content, 200, {"Cache-Control": "max-age=31536000"}, mimetypes.guess_type(ctx["name"])[0])


def _unknown(ctx: RequestContext) -> Response:
    raise HTTPException(404, "There is no such page.")
