"""The inbox's pages."""

from __future__ import annotations

import time
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Router

from mailq.dashboard.inbox.mailbox import Arrival, Mailbox
from mailq.dashboard.inbox.previews import preview_pages
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Auth, Page, site
from mailq.dashboard.viewer import viewer_of, viewer_pages

LISTED = 200


def inbox(mailbox: Mailbox, auth: Auth, setup: Mapping[str, object]) -> Router:
    """`setup` holds the settings that point mailq here."""

    def find(ctx: RequestContext) -> Arrival:
        if not (arrival := next((one for one in mailbox.arrivals if one.id == ctx["id"]), None)):
            raise HTTPException(404, "This mail is no longer in the inbox.")
        return arrival

    def show(ctx: RequestContext) -> Response:
        words = ctx["q"].lower()
        matches = [one for one in mailbox.arrivals if not words or words in _text_of(one)]
        chosen = find(ctx) if ctx["id"] else next(iter(matches), None)
        return ctx.render(
            "inbox",
            arrivals=matches[:LISTED],
            count=len(matches),
            chosen=chosen,
            content=chosen and viewer_of(ctx, chosen.mail, f"/mail/{chosen.id}"),
            setup=setup,
            now=time.time_ns() // 1_000_000,
        )

    def clear(ctx: RequestContext) -> Response:
        mailbox.clear()
        return ctx.go("/")

    pages = [
        Page("/", show),
        Page("/mail/{id}", show),
        *viewer_pages("/mail/{id}", lambda ctx: find(ctx).mail),
        Page("/do/clear", clear, "POST"),
        *preview_pages(),
    ]
    return site("inbox", pages, auth, [("Inbox", "/"), ("Templates", "/templates")])


def _text_of(arrival: Arrival) -> str:
    return "\n".join([arrival.mail.subject, *arrival.mail.headers.values(), *arrival.recipients]).lower()
