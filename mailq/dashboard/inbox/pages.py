"""The inbox's pages."""

from __future__ import annotations

import time
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Router

from mailq.dashboard.inbox.mailbox import Arrival, Mailbox
from mailq.dashboard.inbox.previews import preview_pages
from mailq.dashboard.reader import letter_pages, reading
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Auth, Page, site

LISTED = 200


def inbox(mailbox: Mailbox, auth: Auth, setup: Mapping[str, object]) -> Router:
    """`setup` holds the settings that point mailq here."""

    def find(visit: RequestContext) -> Arrival:
        if not (arrival := next((one for one in mailbox.arrivals if one.id == visit["id"]), None)):
            raise HTTPException(404, "This mail is no longer in the inbox.")
        return arrival

    def show(visit: RequestContext) -> Response:
        words = visit["q"].lower()
        matches = [one for one in mailbox.arrivals if not words or words in _text_of(one)]
        chosen = find(visit) if visit["id"] else next(iter(matches), None)
        return visit.render(
            "inbox",
            arrivals=matches[:LISTED],
            count=len(matches),
            chosen=chosen,
            content=chosen and reading(visit, chosen.letter, f"/mail/{chosen.id}"),
            setup=setup,
            now=time.time_ns() // 1_000_000,
        )

    def clear(visit: RequestContext) -> Response:
        mailbox.clear()
        return visit.go("/")

    pages = [
        Page("/", show),
        Page("/mail/{id}", show),
        *letter_pages("/mail/{id}", lambda visit: find(visit).letter),
        Page("/do/clear", clear, "POST"),
        *preview_pages(),
    ]
    return site("inbox", pages, auth, [("Inbox", "/"), ("Templates", "/templates")])


def _text_of(arrival: Arrival) -> str:
    return "\n".join([arrival.letter.subject, *arrival.letter.headers.values(), *arrival.recipients]).lower()
