"""The handlers of the buttons' forms. Each goes back to a page, which then says what was done."""

from __future__ import annotations

from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.responses import Response

from mailq.admin import actions, suppression_list
from mailq.dashboard.request import RequestContext
from mailq.errors import InvalidJob, InvalidMail
from mailq.runtime.app import current
from mailq.words import counted


def _selection(ctx: RequestContext) -> actions.Selection:
    if ctx["id"]:
        return actions.Selection.by_ids(current().store, [ctx["id"]])
    seen_at = int(ctx["seen"]) if ctx["seen"].isdecimal() and len(ctx["seen"]) < 15 else None
    return actions.Selection.by_state(current().store, ctx["state"], ctx["queue"] or None, seen_at)


def _suppress(ctx: RequestContext) -> int:
    return suppression_list.add(current().store, [ctx["address"]], ctx["reason"] or "added in the dashboard").changed


_ACTIONS: dict[str, Callable[[RequestContext], int]] = {
    "retry": lambda ctx: len(_selection(ctx).retry()),
    "cancel": lambda ctx: len(_selection(ctx).cancel()),
    "delete": lambda ctx: _selection(ctx).delete(),
    "pause": lambda ctx: int(actions.set_paused(current().store, ctx["queue"], True)),
    "resume": lambda ctx: int(actions.set_paused(current().store, ctx["queue"], False)),
    "suppress": _suppress,
    "lift": lambda ctx: suppression_list.remove(current().store, [ctx["address"]]).changed,
}

# What to say when it changed something, and when it did not. The address carries only the name and the number,
# so a link can't put words on the page.
_WORDS = {
    "retry": ("Retried {jobs}.", "Nothing was retried: it has expired, or its state has changed."),
    "cancel": ("Cancelled {jobs}.", "Nothing was cancelled: it is running, or has ended."),
    "delete": ("Deleted {jobs}.", "Nothing was deleted: it is running, or already gone."),
    "pause": ("Paused. Jobs that are running will finish.", "It was already paused."),
    "resume": ("Resumed.", "It was not paused."),
    "suppress": ("Suppressed {addresses}.", "That address was already on the list."),
    "lift": ("The address gets mail again.", "That address was not on the list."),
}


def act(ctx: RequestContext) -> Response:
    if not (action := _ACTIONS.get(ctx["action"])):
        raise HTTPException(404, "There is no such action.")
    try:
        count = action(ctx)
    except (InvalidJob, InvalidMail) as error:
        raise HTTPException(400, str(error)) from None
    return ctx.go(ctx["back"], did=ctx["action"], n=count)


def notice(ctx: RequestContext) -> str:
    if ctx["did"] not in _WORDS or not ctx["n"].isdecimal():
        return ""
    count = int(ctx["n"])
    words = _WORDS[ctx["did"]][count == 0]
    return words.format(jobs=counted(count, "job"), addresses=counted(count, "address", "addresses"))
