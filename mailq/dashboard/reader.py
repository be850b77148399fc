"""Serves a letter's parts, so that nothing in them runs or reaches another server.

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

from mailq.dashboard.mail_view import MailView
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


class Reading(NamedTuple):
    """What the `letter` macro shows. `path` is the one given to `letter_pages`."""

    letter: MailView
    path: str
    views: list[str]
    view: str
    text: str
    cut: bool
    version: str  # changes with the HTML, so that an open frame reloads


def reading(visit: RequestContext, letter: MailView, path: str) -> Reading:
    views = [view for view, body in (("html", letter.html), ("text", letter.text), ("source", "")) if body is not None]
    view = visit["view"] if visit["view"] in views else views[0]
    text = letter.source()[: 4 * MAX_SHOWN + 4].decode(errors="replace") if view == "source" else letter.text or ""
    version = f"{hash((letter.html, *(file.size for file in letter.files))):x}"
    return Reading(letter, path, views, view, text[:MAX_SHOWN], len(text) > MAX_SHOWN, version)


def letter_pages(path: str, find: Callable[[RequestContext], MailView]) -> list[Page]:
    def frame(visit: RequestContext) -> Response:
        return HTMLResponse(_defused(find(visit)).encode(errors="replace"), headers=_HEADERS)

    def file(visit: RequestContext) -> Response:
        files = {str(number): one for number, one in enumerate(find(visit).files)}
        if not (one := files.get(visit["number"])):
            raise HTTPException(404, "The mail has no such attachment.")
        return _download(one.name, one.read())

    return [
        Page(f"{path}/html", frame),
        Page(f"{path}/source", lambda visit: _download("mail.eml", find(visit).source())),
        Page(f"{path}/files/{{number}}", file),
    ]


def _download(name: str, content: bytes) -> Response:
    """Never under its own type, which a browser might run."""
    disposition = f"attachment; filename*=UTF-8''{quote(name[:255], safe='', errors='replace')}"
    return Response(content, 200, _HEADERS | {"Content-Disposition": disposition}, "application/octet-stream")


def _defused(letter: MailView) -> str:
    images = {file.cid: file for file in letter.files if file.cid}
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

    html = _TAG.sub(lambda match: match[1] + _INERT[match[2].lower()], letter.html or "")
    html = _ANCHOR.sub(r"\g<0> target=_blank rel=noreferrer ", html)  # of two attributes alike, the first counts
    return _CID.sub(embed, html)
