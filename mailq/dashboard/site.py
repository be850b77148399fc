"""Routing, authentication and responses, shared by the dashboard and the inbox."""

from __future__ import annotations

import logging
import mimetypes
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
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


class Auth(Protocol):
    """An authentication method, which decides who may see the pages that are not public."""

    def pages(self) -> Sequence[Page]:
        """Its own, such as one to sign in."""

    async def stop(self, ctx: RequestContext) -> Response | None:
        """The response to a request that is refused."""


def site(name: str, pages: Sequence[Page], auth: Auth, menu: Sequence[tuple[str, str]]) -> Router:
    """A bare router, so that where it is mounted `request.app` is still the user's."""
    shared = {"site": name, "menu": menu, "signs_in": bool(auth.pages())}

    def endpoint(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def serve(request: Request) -> Response:
            response = await _answer(RequestContext(request, shared), page, auth)
            for header, value in _HEADERS.items():
                response.headers.setdefault(header, value)
            return response

        return serve

    pages = [*auth.pages(), *pages, Page("/static/{name}", _static, public=True), Page("/{rest:path}", _unknown)]
    return Router([Route(page.path, endpoint(page), methods=[page.method]) for page in pages])


async def _answer(ctx: RequestContext, page: Page, auth: Auth) -> Response:
    try:
        if page.method == "POST" and not _is_our_own(ctx.request):
            raise HTTPException(403, "This request came from another site, so nothing was done.")
        if not page.public and (refusal := await auth.stop(ctx)):
            return refusal
        if page.method == "POST":
            if ctx.read_only:
                raise HTTPException(403, "You may look, but not change anything.")
            ctx.form = await read_form(ctx.request)
        return await run_in_threadpool(page.show, ctx)
    except HTTPException as error:
        response = ctx.render("error", error.status_code, words=error.detail)
        response.headers.update(error.headers or {})
        return response
    except (InvalidMail, TemplateError) as error:  # a damaged mail, or a mistake in a template
        return ctx.render("error", 422, words=str(error))
    except MailqError as error:
        log.warning("%s: %s", ctx.path, error)
        words = "mailq can't answer; its log says why." if page.public else str(error)
        return ctx.render("error", 503 if isinstance(error, StoreError) else 500, words=words)


def _is_our_own(request: Request) -> bool:
    """By the two headers that a page can't forge. Browsers send the first only over HTTPS and to loopback."""
    if fetch_site := request.headers.get("sec-fetch-site"):
        return fetch_site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host", "unknown")


async def read_form(request: Request) -> QueryParams:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM:
            raise HTTPException(413, f"The form is larger than {MAX_FORM >> 10} KB.")
    return QueryParams(bytes(body))


def _static(ctx: RequestContext) -> Response:
    if (content := static_files().get(ctx["name"])) is None:
        return _unknown(ctx)
    return Response(content, 200, {"Cache-Control": "max-age=31536000"}, mimetypes.guess_type(ctx["name"])[0])


def _unknown(ctx: RequestContext) -> Response:
    raise HTTPException(404, "There is no such page.")
