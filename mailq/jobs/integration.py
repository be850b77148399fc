"""The one seam for a framework that hosts mailq, such as Django."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from contextvars import copy_context
from datetime import tzinfo
from typing import Any, TypeVar

T = TypeVar("T")


class Integration:
    """As it stands, it is mailq with no framework. A framework overrides what it needs, and sets `active`."""

    def default_settings(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Given the keys that are set, the settings for those that are not."""
        return {}

    def default_timezone(self) -> str | tzinfo | None:
        """For a schedule that names none. None means UTC."""
        return None

    def test_app(self) -> Any:
        """The `App` to use in place of the real one, while the framework runs tests."""
        return None

    def transaction(self, app: Any, connection: object) -> object:
        """Given the caller's `connection=`, what a new job should be written on."""
        return connection

    def off_loop(self, function: Callable[[], T]) -> Awaitable[T]:
        """Run a blocking call for a coroutine."""
        from mailq.threads import to_thread

        return to_thread(copy_context().run, function)

    def around_job(self) -> AbstractContextManager[object]:
        return nullcontext()

    def around_async_job(self) -> AbstractAsyncContextManager[object] | None:
        return None


active = Integration()
