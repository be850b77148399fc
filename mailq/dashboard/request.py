"""One request, as a page sees it, and the ways to answer it."""

from __future__ import annotations

import copy
import hashlib
import re
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from mailq.dashboard.formats import FILTERS

_HERE = Path(__file__).parent
_LOCAL_PATH = re.compile(r"/(?!/)[\w/%.~=&?+@-]*", re.ASCII)

_pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "html"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_pages.filters |= FILTERS


@cache
def static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted((_HERE / "static").iterdir())}


@cache
def _static_version() -> str:
    return hashlib.sha256(b"".join(static_files().values())).hexdigest()[:10]


class RequestContext:
    def __init__(self, request: Request, shared: Mapping[str, object], read_only: bool = False) -> None:
        """`shared` is for every template."""
        self.request, self._shared, self.read_only = request, shared, read_only
        self.query, self.form = request.query_params, QueryParams()
        self.mistake = ""  # in the form, when it is shown again
        self.shown_at = time.time_ns() // 1000  # tells this page's forms from those of any other
        mount: str = request.scope.get("root_path", "").rstrip("/")
        self.root = quote(mount)
        self.path = quote(request.scope["path"].removeprefix(mount)) or "/"

    def __getitem__(self, name: str) -> str:
        """A value of the path, form or query, fit to hand to a store. Empty if there is none."""
        value = self.request.path_params.get(name) or self.form.get(name) or self.query.get(name, "")
        return str(value)[:500].replace("\0", "\ufffd").strip()

    def number(self, name: str) -> int | None:
        return int(self[name]) if self[name].isdecimal() and len(self[name]) < 15 else None

    def sent_from(self, path: str, mistake: str) -> RequestContext:
        """A request for the page at `path` again, on which the form keeps what was typed and shows the mistake."""
        again = copy.copy(self)
        again.path, again.query, again.mistake = path, QueryParams(self["back"].partition("?")[2]), mistake
        return again

    @property
    def back(self) -> str:
        """The page that a form came from, or for any other request this one."""
        return self.here if self.request.method != "POST" else _local(self["back"])

    @property
    def refreshing(self) -> bool:
        """Whether an open page is asking only for its live parts."""
        return "x-mailq-live" in self.request.headers

    @property
    def here(self) -> str:
        """This page below the root, without the words of the last action."""
        return _link(self.path, {k: v for k, v in self.query.items() if k not in ("did", "n", "of", "token")})

    def url(self, path: str, **query: object) -> str:
        return self.root + _link(path, query)

    def static(self, name: str) -> str:
        return self.url(f"/static/{name}", v=_static_version())

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        page = _pages.get_template(f"{template}.html").render(self._shared, ctx=self, url=self.url, **values)
        return HTMLResponse(page.encode(errors="replace"), status)

    def go(self, path: str, **query: object) -> Response:
        """A redirect, which stays on this site whatever `path` is."""
        return RedirectResponse(self.url(_local(path), **query), 303)


def _local(path: str) -> str:
    return path if _LOCAL_PATH.fullmatch(path) else "/"


def _link(path: str, query: Mapping[str, object]) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}{'&' if '?' in path else '?'}{given}" if given else path
