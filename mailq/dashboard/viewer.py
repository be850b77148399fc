"""The mail viewer. It serves a mail's parts so that nothing in them runs or reaches another server.

The browser does the guarding: the HTML goes in a sandbox, under a policy that allows no request. Only what that
policy lets through, such as <link rel="preconnect">, is taken out here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, unquote

import pybase64
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from mailq.admin.mail_view import MailView
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Page

MAX_SHOWN = 300_000  # characters of text or source on a page
MAX_IMAGES = 60 << 20  # bytes in a frame, in which one image may be used many times

_POLICY = (
    "sandbox allow-popups allow-popups-to-escape-sandbox; default-src 'none'; style-src 'unsafe-inline';"
    " img-src data:; font-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "unsafe-none",  # browsers refuse to open a sandboxed page under any other
    "Referrer-Policy": "no-referrer",
    "X-DNS-Prefetch-Control": "off",
}

# Each becomes a tag that is parsed in the same way and does nothing. No markup can make a tag without spelling
# its name, so this holds however the browser reads the rest.
_INERT = dict.fromkeys(["link", "meta", "base", "frame", "embed"], "basefont") | {"iframe": "noembed", "object": "span"}
_TAG = re.compile(rf"(</?)({'|'.join(_INERT)})(?=[\s/>])", re.IGNORECASE | re.ASCII)
_ANCHOR = re.compile(r"<(?:a|area)(?=[\s/>])", re.IGNORECASE | re.ASCII)
_CID = re.compile(r"""(?<=["'(=])cid:([^\s"'()>]+)""", re.IGNORECASE)
_IMAGE_TYPE = re.compile(r"image/[\w.+-]+", re.ASCII)


class Viewer(NamedTuple):
    """The context of the `viewer` macro. `path` is the one given to `viewer_pages`."""

    mail: MailView
    path: str
    views: list[str]
    view: str
    text: str
    cut: bool
    version: str  # changes with the HTML, so that an open frame reloads


def viewer_of(ctx: RequestContext, mail: MailView, path: str) -> Viewer:
    views = [view for view, body in (("html", mail.html), ("text", mail.text), ("source", "")) if body is not None]
    view = ctx["view"] if ctx["view"] in views else views[0]
    text = mail.source()[: 4 * MAX_SHOWN + 4].decode(errors="replace") if view == "source" else mail.text or ""
    version = f"{hash((mail.html, *(file.size for file in mail.files))):x}"
    return Viewer(mail, path, views, view, text[:MAX_SHOWN], len(text) > MAX_SHOWN, version)


def viewer_pages(path: str, find: Callable[[RequestContext], MailView]) -> list[Page]:
    def frame(ctx: RequestContext) -> Response:
        return HTMLResponse(_defused(find(ctx)).encode(errors="replace"), headers=_HEADERS)

    def file(ctx: RequestContext) -> Response:
        files = {str(number): one for number, one in enumerate(find(ctx).files)}
        if not (one := files.get(ctx["number"])):
            raise HTTPException(404, "The mail has no such attachment.")
        return _download(one.name, one.read())

    return [
        Page(f"{path}/html", frame),
        Page(f"{path}/source", lambda ctx: _download("mail.eml", find(ctx).source())),
        Page(f"{path}/files/{{number}}", file),
    ]


def _download(name: str, content: bytes) -> Response:
    """Never under its own type, which a browser might run."""
    disposition = f"attachment; filename*=UTF-8''{quote(name[:255], safe='', errors='replace')}"
    return Response(content, 200, _HEADERS | {"Content-Disposition": disposition}, "application/octet-stream")


def _defused(mail: MailView) -> str:
    images = {file.cid: file for file in mail.files if file.cid}
    addresses: dict[str, str] = {}
    room = MAX_IMAGES

    def embed(match: re.Match[str]) -> str:
        nonlocal room
        if not (file := images.get(match[1]) or images.get(unquote(match[1]))) or file.size > room:
            return match[0]
        room -= file.size
        if file.cid not in addresses:
            kind = _IMAGE_TYPE.match(file.content_type)
            addresses[file.cid] = f"data:{kind[0] if kind else ''};base64,{pybase64.b64encode_as_string(file.read())}"
        return addresses[file.cid]

    html = _TAG.sub(lambda match: match[1] + _INERT[match[2].lower()], mail.html or "")
    html = _ANCHOR.sub(r"\g<0> target=_blank rel=noreferrer ", html)  # of two attributes alike, the first counts
    return _CID.sub(embed, html)
