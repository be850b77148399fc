"""The dashboard as a plain function, for a framework that has its own logins and may have no event loop."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path

from mailq.dashboard.pages import MENU, dashboard_pages
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Page, answer_now, with_common_pages


def respond(
    method: str,
    root: str,
    path: str,
    query: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    may_act: bool,
    home: tuple[str, str] | None = None,
) -> Response:
    """Answer a visitor whom the caller has let in. It blocks. A long download has `.chunks` in place of `.body`.

    `path` is below `root`. Unless `may_act`, there are no buttons, and a POST is refused. `home` is the text and
    the address of a link back to the caller's own pages.
    """
    if not (found := _find("GET" if method == "HEAD" else method, path)):
        return Response(status_code=405)
    page, path_params = found
    scope = {
        "type": "http",
        "method": method,
        "root_path": root,
        "path": root + path,
        "path_params": path_params,
        "query_string": query.encode("latin-1", "replace"),
        "headers": [(k.lower().encode("latin-1"), v.encode("latin-1", "replace")) for k, v in headers.items()],
    }
    shared = {"site": "dashboard", "menu": MENU, "signs_in": False, "home": home}
    return answer_now(RequestContext(Request(scope), shared, read_only=not may_act), page, body)


def _find(method: str, path: str) -> tuple[Page, dict[str, str]] | None:
    for page in with_common_pages(dashboard_pages()):
        if page.method == method and (match := _compiled(page.path)[0].match(path)):
            return page, match.groupdict()
    return None


_compiled = cache(compile_path)
