"""The dashboard's pages."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Router

from mailq.admin import metrics, suppression_list
from mailq.admin.counts import CountCache
from mailq.admin.job_details import JobDetails, read_job
from mailq.admin.job_list import counts_by_state, latest_jobs, list_jobs, summarize
from mailq.admin.mail_view import MailView
from mailq.admin.search import RECENT, own_result, search
from mailq.dashboard.actions import act, notice
from mailq.dashboard.overview import take_overview
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Auth, Page, site
from mailq.dashboard.viewer import MAX_SHOWN, viewer_of, viewer_pages
from mailq.errors import InvalidJob, InvalidMail
from mailq.runtime.app import current

# Per store, since `configure()` may replace it after the app is made.
_cache_of: Callable[..., CountCache] = lru_cache(maxsize=1)(CountCache)


def dashboard(auth: Auth, public_metrics: bool = False) -> Router:
    pages = [
        Page("/", _overview),
        Page("/jobs", _jobs),
        Page("/jobs/{id}", _job),
        *viewer_pages("/jobs/{id}", _mail),
        Page("/suppressed", _suppressed),
        Page("/do/{action}", _act, "POST"),
        Page("/metrics", partial(_monitor, "/metrics"), public=public_metrics),
        Page("/healthz", partial(_monitor, "/healthz"), public=True),
    ]
    return site("dashboard", pages, auth, [("Overview", "/"), ("Jobs", "/jobs"), ("Suppressed", "/suppressed")])


def _cache(ctx: RequestContext) -> CountCache:
    cache = _cache_of(current().store)
    if notice(ctx):  # another of the web server's processes may have done it
        cache.invalidate()
    return cache


def _render(ctx: RequestContext, template: str, **values: object) -> Response:
    store = current().store
    common = {"now": store.now(), "notice": notice(ctx), "outdated": _cache_of(store).outdated()}
    return ctx.render(template, 400 if ctx.mistake else 200, summarize=summarize, **common, **values)


def _overview(ctx: RequestContext) -> Response:
    cache = _cache(ctx)
    latest = latest_jobs(cache.store, 6)
    return _render(ctx, "overview", overview=take_overview(cache), latest=latest, where=cache.store.where)


def _jobs(ctx: RequestContext) -> Response:
    cache, before = _cache(ctx), ctx["before"] or None
    if ctx["q"]:
        found = search(cache.store, ctx["q"], before)
        return _render(ctx, "search", found=found, own_result=partial(own_result, words=ctx["q"]), RECENT=RECENT)
    counts, queue = cache.counts(), ctx["queue"] or None
    by_state = counts_by_state(counts, queue)
    state = ctx["state"] if ctx["state"] in by_state else None
    return _render(
        ctx,
        "jobs",
        found=list_jobs(cache.store, state, queue, before),
        state=state,
        queue=queue,
        queues=sorted({name for name, _ in counts} | ({queue} if queue else set())),
        counts=by_state,
        counted_at=state and cache.counted_at(state),
    )


def _job(ctx: RequestContext) -> Response:
    details = _details(ctx, content=not ctx.refreshing)
    content, problem = None, details.content_error
    try:
        content = details.mail and viewer_of(ctx, details.mail, f"/jobs/{details.record.id}")
    except InvalidMail as error:
        problem = str(error)
    data, result = _pretty(details.data), _pretty(details.result.encode())
    return _render(
        ctx, "job", job=details.record, details=details, content=content, problem=problem, data=data, result=result
    )


def _mail(ctx: RequestContext) -> MailView:
    details = _details(ctx, content=True)
    if not details.mail:
        raise HTTPException(404, details.content_error or "The content of this mail is no longer kept.")
    return details.mail


def _details(ctx: RequestContext, content: bool) -> JobDetails:
    if not (details := read_job(current().store, ctx["id"], content)):
        raise HTTPException(404, "There is no such job. It may have been deleted, or pruned after QUEUE_KEEP_DAYS.")
    return details


def _suppressed(ctx: RequestContext) -> Response:
    entries, more = suppression_list.find(current().store, ctx["start"], ctx["after"])
    return _render(ctx, "suppressed", entries=entries, more=more)


def _act(ctx: RequestContext) -> Response:
    cache = _cache(ctx)
    try:
        return act(ctx)
    except (InvalidJob, InvalidMail) as error:
        if ctx["action"] != "suppress":
            raise HTTPException(400, str(error)) from None
        return _suppressed(ctx.sent_from("/suppressed", str(error)))
    finally:
        cache.invalidate()


def _monitor(path: str, ctx: RequestContext) -> Response:
    status, body, content_type = metrics.answer(_cache_of(current().store), path)
    return Response(body, status, media_type=content_type)


def _pretty(json: bytes) -> str:
    if len(json) > MAX_SHOWN:
        return json[:MAX_SHOWN].decode(errors="replace") + f"\n… and {len(json) - MAX_SHOWN:,} more bytes"
    try:
        return msgspec.json.format(json).decode()
    except (ValueError, RecursionError):  # a damaged payload is just what a person comes here to see
        return json.decode(errors="replace")
