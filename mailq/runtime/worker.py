"""Puts a worker together from an app."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mailq.admin.alerts import QUEUE as ALERTS
from mailq.admin.alerts.alerter import Alerter
from mailq.delivery.job import SendMailJob
from mailq.jobs.definition import Definition, find_by_name, registry
from mailq.jobs.transitions import RetryPolicy
from mailq.runtime.app import App
from mailq.worker.config import Duties, WorkerConfig
from mailq.worker.executors.threads import Pool
from mailq.worker.maintenance import Task, pruning
from mailq.worker.scheduler import Scheduler
from mailq.worker.worker import Worker


def build_worker(app: App, pool: Pool, chores: Sequence[Task] = (), **changes: Any) -> tuple[Worker, SendMailJob]:
    """Call it inside the loop that will run the worker. `changes` are fields of its `WorkerConfig`."""
    settings, store = app.settings, app.store
    plan = WorkerConfig(
        rules=RetryPolicy(settings.queue_default_max_attempts, settings.queue_backoff),
        timeout=settings.queue_timeout,
        lease=settings.queue_lease,
        concurrency=settings.queue_concurrency,
        always=(ALERTS,),
    )
    alerter, mail, scheduler = Alerter(app), app.mail_handler(), Scheduler(store, registry.values())
    own = {definition.name: definition for definition in alerter.definitions}

    def find(name: str) -> Definition | None:
        return own.get(name) or find_by_name(name)

    chores = [*chores, scheduler.tick, alerter.tick, pruning(store, settings.queue_keep_days * 86400)]
    return Worker(store, replace(plan, **changes), Duties(find, [mail], chores, alerter.failing), pool), mail
