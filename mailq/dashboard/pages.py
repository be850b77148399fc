"""The dashboard's pages."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import cast

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Router

from mailq.admin import metrics
from mailq.admin.counts import CountCache, total
from mailq.admin.search import PAGE, RECENT, as_stored, browse, newest, search
from mailq.dashboard.actions import act, notice
from mailq.dashboard.lines import fates, line
from mailq.dashboard.mail_view import MailView, stored_letter
from mailq.dashboard.overview import take_overview
from mailq.dashboard.reader import MAX_SHOWN, letter_pages, reading
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Auth, Page, site
from mailq.delivery.new_job import JOB_NAME, tagged_recipients
from mailq.delivery.progress import load_progress
from mailq.delivery.suppression import look_up, suppressed
from mailq.errors import InvalidMail
from mailq.jobs import transitions
from mailq.jobs.operations import payload_of
from mailq.jobs.record import STATES, Record
from mailq.jobs.store import Query, Store
from mailq.message.model import load_message
from mailq.runtime.app import current

# Per store, since `configure()` may replace it after the app is made.
_cache_of = cast("Callable[[Store], CountCache]", lru_cache(maxsize=1)(CountCache))


def dashboard(auth: Auth) -> Router:
    pages = [
        Page("/", _overview),
        Page("/jobs", _jobs),
        Page("/jobs/{id}", _job),
        *letter_pages("/jobs/{id}", _letter),
        Page("/suppressed", _suppressed),
        Page("/do/{action}", _act, "POST"),
        *(Page(path, partial(_monitor, path), public=True) for path in metrics.PATHS),
    ]
    return site("dashboard", pages, auth, [("Overview", "/"), ("Jobs", "/jobs"), ("Suppressed", "/suppressed")])


def _cache(visit: RequestContext) -> CountCache:
    cache = _cache_of(current().store)
    if notice(visit):  # another of the web server's processes may have done it
        cache.forget()
    return cache


def _render(visit: RequestContext, template: str, **values: object) -> Response:
    store = current().store
    common = {"now": store.now(), "notice": notice(visit), "outdated": _cache_of(store).outdated(), "line": line}
    return visit.render(template, **common, **values)


def _overview(visit: RequestContext) -> Response:
    cache = _cache(visit)
    latest = newest(cache.store, Query(limit=6))
    return _render(visit, "overview", overview=take_overview(cache), latest=latest, where=cache.store.where)


def _jobs(visit: RequestContext) -> Response:
    cache, before = _cache(visit), visit["before"] or None
    if visit["q"]:
        return _render(visit, "search", found=search(cache.store, visit["q"], before), RECENT=RECENT)
    states, queue = [state for state in STATES if state == visit["state"]], visit["queue"] or None
    counts = cache.counts()
    return _render(
        visit,
        "jobs",
        found=browse(cache.store, Query(states=states or STATES, queue=queue, before=before)),
        state=states[0] if states else None,
        queue=queue,
        queues=sorted({name for name, _ in counts} | ({queue} if queue else set())),
        counts={state: total(counts, [state], queue) for state in STATES},
    )


def _job(visit: RequestContext) -> Response:
    store = current().store
    record = _record(store, visit["id"], payloads=not visit.refreshing)
    is_mail, content, problem = record.name == JOB_NAME, None, ""
    try:
        content = (letter := _letter_of(store, record)) and reading(visit, letter, f"/jobs/{record.id}")
    except InvalidMail as error:
        problem = str(error)
    return _render(
        visit,
        "job",
        job=record,
        is_mail=is_mail,
        fates=fates(record),
        listed=look_up(store, tagged_recipients(record)),
        message_id=is_mail and record.result and load_progress(record.result).message_id,
        content=content,
        problem=problem,
        data=not is_mail and _pretty(payload_of(store, record) or b""),
        result=not is_mail and _pretty((record.result or "").encode()),
        attempts=transitions.history(record),
        can_retry=transitions.revived(record, store.now()),
        can_cancel=transitions.cancelled(record, store.now()),
    )


def _letter(visit: RequestContext) -> MailView:
    store = current().store
    if not (letter := _letter_of(store, _record(store, visit["id"], payloads=True))):
        raise HTTPException(404, "The content of this mail is no longer kept.")
    return letter


def _suppressed(visit: RequestContext) -> Response:
    entries = suppressed(current().store, as_stored(visit["start"]), visit["after"], PAGE + 1)
    return _render(visit, "suppressed", entries=entries[:PAGE], more=len(entries) > PAGE)


def _act(visit: RequestContext) -> Response:
    cache = _cache(visit)
    try:
        return act(cache.store, visit)
    finally:
        cache.forget()


def _monitor(path: str, visit: RequestContext) -> Response:
    status, body, content_type = metrics.answer(_cache_of(current().store), path)
    return Response(body, status, media_type=content_type)


def _record(store: Store, id: str, payloads: bool) -> Record:
    if not (found := store.find(Query(ids=[id], payloads=payloads))):
        raise HTTPException(404, "There is no such job. It may have been deleted, or pruned after QUEUE_KEEP_DAYS.")
    return found[0]


def _letter_of(store: Store, record: Record) -> MailView | None:
    payload = payload_of(store, record) if record.name == JOB_NAME else None
    return stored_letter(load_message(payload), store.blob) if payload else None


def _pretty(json: bytes) -> str:
    if len(json) > MAX_SHOWN:
        return json[:MAX_SHOWN].decode(errors="replace") + f"\n… and {len(json) - MAX_SHOWN:,} more bytes"
    try:
        return msgspec.json.format(json).decode()
    except (ValueError, RecursionError):  # a damaged payload is just what a person comes here to see
        return json.decode(errors="replace")
