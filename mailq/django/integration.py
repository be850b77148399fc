"""mailq's `Integration` for Django."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.conf import settings

from mailq.django import job_scope, sandbox
from mailq.django.defaults import defaults
from mailq.django.transactions import open_transaction
from mailq.jobs import integration
from mailq.runtime.app import App, reload

T = TypeVar("T")


class BackendOnly(integration.Integration):
    """The integration of a project that names only the email backend: tests and rollbacks still hold mail back."""

    def test_app(self) -> App | None:
        return sandbox.stand_in()

    def transaction(self, app: App, connection: object) -> object:
        return open_transaction(app, connection)


class InstalledApp(BackendOnly):
    def default_settings(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return defaults(given)

    def default_timezone(self) -> str | None:
        return str(settings.TIME_ZONE)

    def off_loop(self, function: Callable[[], T]) -> Awaitable[T]:
        """Where the async ORM runs its queries, since an open transaction belongs to that thread."""
        return sync_to_async(function)()

    def around_job(self) -> AbstractContextManager[object]:
        return job_scope.around_job()

    def around_async_job(self) -> AbstractAsyncContextManager[object]:
        return job_scope.around_async_job()


def install(kind: type[BackendOnly]) -> None:
    if not isinstance(integration.active, kind):  # tests can build the app registry many times
        integration.active = kind()
        if kind is InstalledApp:
            reload()


def is_installed_app() -> bool:
    return isinstance(integration.active, InstalledApp)
