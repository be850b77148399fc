"""What the buttons do. Each goes back to a page, which then says what was done."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from mailq.dashboard.request import RequestContext
from mailq.delivery.suppression import lift, suppress
from mailq.errors import InvalidJob, InvalidMail
from mailq.jobs import pauses, transitions
from mailq.jobs.operations import delete, edit
from mailq.jobs.record import PENDING, STATES, id_at
from mailq.jobs.store import Query, Store
from mailq.message.address import split_addresses
from mailq.words import counted


def _chosen(visit: RequestContext) -> Query:
    """One job, or all that are in one state. A form that names neither must not mean everything."""
    if visit["id"]:
        return Query(ids=[visit["id"]])
    if not (states := [state for state in STATES if state == visit["state"]]):
        raise HTTPException(400, "Name a job, or a state.")
    query = Query(states=states, queue=visit["queue"] or None)
    if not (visit["seen"].isdecimal() and len(visit["seen"]) < 15):
        return query
    # What came while the question was open was not part of the answer.
    end = int(visit["seen"]) + 1
    return replace(query, before=id_at(end)) if visit["state"] in PENDING else replace(query, ended_before=end)


def _pause(store: Store, visit: RequestContext) -> int:
    pauses.pause(store, visit["queue"])
    return 1


def _resume(store: Store, visit: RequestContext) -> int:
    pauses.resume(store, visit["queue"])
    return 1


def _suppress(store: Store, visit: RequestContext) -> int:
    return suppress(store, split_addresses(visit["address"]), visit["reason"] or "added in the dashboard")


_ACTIONS: dict[str, Callable[[Store, RequestContext], int]] = {
    "retry": lambda store, visit: len(edit(store, _chosen(visit), transitions.revived)),
    "cancel": lambda store, visit: len(edit(store, _chosen(visit), transitions.cancelled)),
    "delete": lambda store, visit: delete(store, _chosen(visit)),
    "pause": _pause,
    "resume": _resume,
    "suppress": _suppress,
    "lift": lambda store, visit: lift(store, visit["address"]),
}

# What to say when it changed something, and when it did not. The address carries only the name and the number,
# so a link can't put words on the page.
_WORDS = {
    "retry": ("Retried {jobs}.", "Nothing was retried: it has expired, or its state has changed."),
    "cancel": ("Cancelled {jobs}.", "Nothing was cancelled: it is running, or has ended."),
    "delete": ("Deleted {jobs}.", "Nothing was deleted: it is running, or already gone."),
    "pause": ("Paused. Jobs that are running will finish.", ""),
    "resume": ("Resumed.", ""),
    "suppress": ("Suppressed {addresses}.", "That address was already on the list."),
    "lift": ("The address gets mail again.", "That address was not on the list."),
}


def act(store: Store, visit: RequestContext) -> Response:
    if not (action := _ACTIONS.get(visit["action"])):
        raise HTTPException(404, "There is no such action.")
    try:
        count = action(store, visit)
    except (InvalidJob, InvalidMail) as error:
        raise HTTPException(400, str(error)) from None
    return visit.go(visit["back"], did=visit["action"], n=count)


def notice(visit: RequestContext) -> str:
    if visit["did"] not in _WORDS or not visit["n"].isdecimal():
        return ""
    count = int(visit["n"])
    words = _WORDS[visit["did"]][count == 0]
    return words.format(jobs=counted(count, "job"), addresses=counted(count, "address", "addresses"))
