"""Checks of the settings, the store, the workers and the templates."""

from __future__ import annotations

from collections.abc import Iterator

import jinja2

from mailq.admin.doctor.finding import Finding
from mailq.api.content import templates_of
from mailq.delivery.trouble import troubles
from mailq.errors import ConfigError, MailqError, TemplateError
from mailq.jobs.heartbeat import has_worker, served_queues, workers
from mailq.jobs.operations import oldest_waits
from mailq.jobs.pauses import ALL, paused_queues
from mailq.jobs.record import new_token
from mailq.jobs.store import Store, Swap
from mailq.rendering.loader import BUILT_IN, KINDS
from mailq.runtime.app import App
from mailq.settings.named import off_chain


def check_settings(app: App) -> Iterator[Finding]:
    settings = app.settings
    if settings.env_file:
        yield Finding("settings", "ok", f"read from {settings.env_file}")
    else:
        yield Finding("settings", "warn", f"no .env in {settings.home} or above it; if you have one, pass --env-file")
    yield from (Finding("settings", "warn", slip) for slip in settings.near_misses)
    for name in off_chain(settings):
        advice = f"for failover, list it in MAIL_RELAYS; to check it, pass --via {name}"
        yield Finding("settings", "skip", f"relay {name} takes only mail that names it; {advice}")
    try:
        if sender := app.from_address:
            yield Finding("sender", "ok", str(sender))
        else:
            yield Finding("sender", "warn", "set MAIL_FROM_ADDRESS, or every mail must call .from_()")
    except ConfigError as error:
        yield Finding("sender", "fail", str(error))
    if to := settings.mail_redirect_to:
        yield Finding("redirect", "warn", f"all mail goes to {', '.join(to)}; unset MAIL_REDIRECT_TO in production")


def check_store(app: App) -> Iterator[Finding]:
    try:
        if not (store := app.store_if_any()):
            yield Finding("store", "warn", f"{app.store.where} does not exist yet; a worker or the first job makes it")
            yield Finding("worker", "warn", "none has run here; start `mailq worker`")
            return
        probe = f"doctor:{new_token()}"  # shows that it can be written
        store.swap([Swap(probe, None, "written")])
        store.swap([Swap(probe, "written", None)])
        counts = store.counts(["waiting", "failed"])
        waiting, failed = (sum(n for (_, s), n in counts.items() if s == state) for state in ("waiting", "failed"))
        yield Finding("store", "ok", f"{store.where}: {waiting:,} waiting")
        if failed:
            yield Finding("store", "warn", f"{failed:,} failed; see `mailq failed`")
        yield from _check_workers(store)
    except MailqError as error:
        yield Finding("store", "fail", str(error))
        yield Finding("worker", "skip", "needs the store")


def _check_workers(store: Store) -> Iterator[Finding]:
    if live := workers(store):
        yield Finding("worker", "ok", f"{len(live)} running")
        served = served_queues(live)
        for queue in () if ALL in served else sorted(oldest_waits(store).keys() - served):
            yield Finding("worker", "warn", f"none takes the jobs that are due in {queue}; add --queue {queue} to one")
    elif has_worker(store):
        yield Finding("worker", "ok", "none is running, but one ran lately")
    else:
        yield Finding("worker", "warn", "none is running, so queued jobs wait; start `mailq worker`")
    for queue in sorted(paused_queues(store)):
        what = "every queue is" if queue == ALL else f"queue {queue} is"
        yield Finding("worker", "warn", f"{what} paused; see `mailq resume`")
    for name, trouble in troubles(store).items():
        yield Finding("worker", "warn", f"relay {name} was in trouble at the last try: {trouble.reason}")


def check_templates(app: App) -> Iterator[Finding]:
    templates = templates_of(app)
    folder = templates.loader.folder
    if not folder.is_dir() and "mail_templates" in app.settings.model_fields_set:
        yield Finding("templates", "fail", f"there is no folder {folder}; correct MAIL_TEMPLATES")
        return
    own = [name for name in templates.names() if any((folder / (name + kind)).is_file() for kind in KINDS)]
    faults = []
    for name in own:
        sample = templates.loader.sample_file(name, None)
        has_sample = sample is not None and not sample.is_relative_to(BUILT_IN)
        try:
            templates.preview(name)
        except TemplateError as error:
            if has_sample:
                faults.append(Finding("templates", "fail", str(error)))
            elif isinstance(error.__cause__, jinja2.TemplateSyntaxError):
                # The folder may also hold a web site's pages, with tags and filters of their own.
                foreign = "unknown tag" in str(error) or "No filter named" in str(error)
                faults.append(Finding("templates", "warn" if foreign else "fail", str(error)))
    yield from faults or [Finding("templates", "ok", f"{len(own)} in {folder}" if own else "only the built-in ones")]
