"""The jobs that carry an alert, so that it has retries and survives a crash. All are in one queue of their own."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from mailq.admin.alerts import webhook
from mailq.admin.alerts.digest import Alert, reason_of
from mailq.delivery.new_job import new_mail_job
from mailq.jobs.calling import call_sync
from mailq.jobs.data import load_data
from mailq.jobs.definition import Call, Definition
from mailq.jobs.enqueue import NewJob
from mailq.jobs.hooks import Failure, hooks
from mailq.jobs.info import describe
from mailq.jobs.outcome import Retry
from mailq.jobs.record import new_id
from mailq.jobs.store import Query, Store
from mailq.message.address import Address
from mailq.message.model import VERSION, Body, Message, dump_message
from mailq.threads import to_thread

ATTEMPTS = 30
BACKOFF_S = (5, 30, 120, 600, 3600)
HOOK_TIMEOUT_S = 60  # for each call; one for the whole job would repeat the calls made so far

_POST, _CALL = "mailq.PostAlert", "mailq.CallHooks"

log = logging.getLogger("mailq")


class HookCalls(Struct, omit_defaults=True):
    """What the hooks are to hear."""

    failed: dict[str, int | None] = {}  # when each job failed, by id
    relays: dict[str, str] = {}  # a summary for each


def mail_job(alert: Alert, sender: Address, to: Sequence[Address]) -> NewJob:
    job_id = new_id()
    message = Message(
        version=VERSION,
        message_id=f"<{job_id}@{sender.email.rpartition('@')[2]}>",
        from_=sender,
        to=tuple(to),
        subject=f"mailq: {alert.title}",
        headers=(("Auto-Submitted", "auto-generated"),),
        bodies=(Body("text/plain", alert.text),),
    )
    return new_mail_job(job_id, message, dump_message(message), {})


def webhook_job(alert: Alert) -> NewJob:
    return NewJob(new_id(), _POST, msgspec.json.encode(f"mailq: {alert.title}\n{alert.text}"), label=alert.title)


def hooks_job(notice: HookCalls) -> NewJob:
    return NewJob(new_id(), _CALL, msgspec.json.encode(notice))


def definitions(store: Store, url: str | None) -> Iterator[Definition]:
    """Those that this worker is able to run. It leaves the others, as it does any job that it doesn't know."""
    define = partial(Definition, kind=HookCalls, is_async=True, max_attempts=ATTEMPTS, backoff=BACKOFF_S)
    if url:
        yield define(_POST, timeout=300, run=lambda call: to_thread(webhook.post, url, load_data(call.payload)))
    if hooks:
        yield define(_CALL, timeout=7 * 86400, run=partial(_call_hooks, store))


async def _call_hooks(store: Store, call: Call) -> None:
    notice: HookCalls = load_data(call.payload, msgspec.json.Decoder(HookCalls))
    query = Query(ids=list(notice.failed), limit=len(notice.failed) + 1)
    for pause_s in (0, 0.01, 0.1, 0.5):  # the notice is written just before the failure is
        await asyncio.sleep(pause_s)
        records = await to_thread(store.find, query)
        if not any(record.state == "running" for record in records):
            break
    else:
        raise Retry(after=0.5)
    failures = [Failure(summary, relay=relay) for relay, summary in notice.relays.items()]
    failures += [
        Failure(f"{one.name} {one.id} [{one.queue}] failed: {reason_of(one)}", describe(one))
        for one in reversed(records)
        if one.state == "failed" and one.ended == notice.failed[one.id]
    ]
    for failure in failures:
        for hook in hooks:
            await _call_hook(hook, failure)


async def _call_hook(hook: Any, failure: Failure) -> None:
    try:
        async with asyncio.timeout(HOOK_TIMEOUT_S):
            await (hook(failure) if inspect.iscoroutinefunction(hook) else to_thread(call_sync, hook, failure))
    except Exception as error:  # not tried again, which would repeat the other hooks' calls
        log.error("the on_failure hook %s raised %s", getattr(hook, "__qualname__", "?"), type(error).__name__)
