"""The backend's class, and the discovery of the project's tasks."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task, TaskResultStatus, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils.module_loading import autodiscover_modules

from mailq.api.queue import Queue
from mailq.django.tasks.results import as_json, new_result, read_result
from mailq.django.tasks.running import register, registered
from mailq.errors import InvalidJob
from mailq.jobs.options import check_queue_name
from mailq.jobs.record import storable
from mailq.jobs.store import Query
from mailq.runtime.app import current

OPTIONS = ("max_attempts", "backoff", "timeout", "max_running", "rate_limit")


class TaskBackend(BaseTaskBackend):  # type: ignore[misc]
    """Its OPTIONS are those of a job. Unless they say otherwise a task is tried once, as on Django's own backends."""

    supports_async_task = supports_defer = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - set(OPTIONS):
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}]: {min(unknown)} is not one of mailq's OPTIONS; there are {', '.join(OPTIONS)}"
            )
        self.job_options = {"max_attempts": 1, **self.options}

    def validate_task(self, task: Task) -> None:
        """Django calls this as each task is defined, so a worker knows its tasks without importing a stored name."""
        super().validate_task(task)
        try:
            check_queue_name(task.queue_name)
            register(task, self.job_options)
        except InvalidJob as error:
            raise InvalidTask(str(error)) from None

    def enqueue(self, task: Task, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.validate_task(task)
        at = task.run_after
        call = {"args": as_json(args), "kwargs": as_json(kwargs), "backend": self.alias, "run_after": at and str(at)}
        job_id = Queue.push(
            registered[task.module_path].job,
            {"call": call},
            priority=int(task.priority),
            max_attempts=self.job_options["max_attempts"],
            at=at and at.astimezone(),  # without USE_TZ it is in the process's zone, which Django sets to TIME_ZONE
            queue=task.queue_name,
        )
        result = new_result(task, job_id, TaskResultStatus.READY, call, current().store.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        store = current().store
        found = store.find(Query(ids=[storable(str(result_id), 64)], payloads=True))
        if not found:
            raise TaskResultDoesNotExist(result_id)
        if not (known := registered.get(found[0].name)):
            raise TaskResultDoesNotExist(f"{result_id} is a job named {found[0].name}, which is no task known here")
        return read_result(store, found[0], known.task)

    def check(self, **kwargs: Any) -> list[Any]:
        if apps.is_installed("mailq.django"):
            return []
        return [checks.Error('mailq\'s task backend needs "mailq.django" in INSTALLED_APPS', id="mailq.E001")]


def discover(alias: str) -> None:
    """Import each app's `tasks` module. Those of another backend count too, since `using()` can send them here."""
    autodiscover_modules("tasks")
    for app in apps.get_app_configs():
        for value in getattr(sys.modules.get(f"{app.name}.tasks"), "__dict__", {}).values():
            if issubclass(type(value), Task):  # isinstance() would wake a lazy object
                register(value, task_backends[alias].job_options)
