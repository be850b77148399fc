"""Puts a worker together from an app."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mailq.app import App
from mailq.delivery.job import SendMailJob
from mailq.jobs.definition import registry
from mailq.jobs.policy import Rules
from mailq.worker.core import Plan, Worker
from mailq.worker.pools import Pool


def build_worker(app: App, pool: Pool, **changes: Any) -> tuple[Worker, SendMailJob]:
    """Call it inside the loop that will run the worker. `changes` are fields of its `Plan`."""
    settings, store = app.settings, app.store
    plan = Plan(
        rules=Rules(settings.queue_default_max_attempts, settings.queue_backoff),
        timeout=settings.queue_timeout,
        lease=settings.queue_lease,
        concurrency=settings.queue_concurrency,
    )
    mail = app.mail_handler()
    return Worker(store, replace(plan, **changes), registry, [mail], pool), mail
