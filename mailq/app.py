"""The process-wide app: settings, store and relay, each built when first needed."""

from __future__ import annotations

import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mailq.errors import ConfigError, InvalidMail, MailqError
from mailq.jobs.store import Store
from mailq.message.address import Address, parse_address
from mailq.stores import open_store

if TYPE_CHECKING:
    from mailq.delivery.courier import Courier
    from mailq.delivery.direct import Sender
    from mailq.delivery.job import SendMailJob
    from mailq.drivers.parcel import Driver
    from mailq.settings import Settings


class App:
    def __init__(self, settings: Settings, driver: Driver | None = None) -> None:
        """A `driver` stands in for every relay."""
        self.settings, self.driver = settings, driver
        self._store: Store | None = None
        self._sender: tuple[int, Sender] | None = None

    @property
    def store(self) -> Store:
        if self._store is None:
            with _lock:
                settings = self.settings
                self._store = self._store or open_store(settings.store_url, settings.home, settings.queue_file_mode)
        return self._store

    @cached_property
    def from_address(self) -> Address | None:
        if not self.settings.mail_from_address:
            return None
        try:
            address = parse_address(self.settings.mail_from_address)
            return parse_address(Address(address.email, self.settings.mail_from_name or address.name))
        except InvalidMail as error:
            raise ConfigError(f"MAIL_FROM_ADDRESS, MAIL_FROM_NAME: {error}") from None

    def courier(self, now: Callable[[], int]) -> Courier:
        """A new courier, with connections of its own, for one event loop."""
        from mailq.delivery.courier import Courier
        from mailq.delivery.relay import build_relay

        return Courier(build_relay(self.settings, now, self.driver), now)

    def mail_handler(self) -> SendMailJob:
        """What a worker runs mail with."""
        from mailq.delivery.job import SendMailJob

        return SendMailJob(self.courier(self.store.now), self.store, self.settings.mail_backoff)

    @property
    def sender(self) -> Sender:
        with _lock:
            if not self._sender or self._sender[0] != os.getpid():  # its thread does not survive a fork
                from mailq.delivery.direct import Sender

                self._sender = os.getpid(), Sender(self.courier(lambda: time.time_ns() // 1_000_000))
            return self._sender[1]

    def close(self) -> None:
        if self._sender:
            self._sender[1].close()
            self._sender = None
        if self._store:
            self._store.close()


class Host:
    """What a framework that hosts mailq supplies."""

    defaults: Callable[[], Mapping[str, Any]] = dict  # settings for the keys that nothing else sets
    connection: Callable[[App], object] | None = None  # the open transaction that a job should join, or None
    stand_in: Callable[[], App | None] | None = None  # an app to use instead of the real one, as under test


host = Host()
_lock = threading.RLock()
_overrides: dict[str, Any] = {}
_app: App | None = None
_swapped: list[App] = []


def current() -> App:
    global _app
    if _swapped:
        return _swapped[-1]
    if host.stand_in and (app := host.stand_in()):
        return app
    if _app is None:
        with _lock:
            _app = _app or App(settings_with())
    return _app


def settings_with(**changes: Any) -> Settings:
    """The settings as they would be read now, with these on top."""
    from mailq.settings import load_settings

    return load_settings(_overrides | changes, host.defaults())


def configure(**settings: Any) -> None:
    """Set settings in code, by their names in lower case. Wins over the environment; replaces an earlier call."""
    from mailq.settings import load_settings

    global _app, _overrides
    checked = load_settings(settings, host.defaults()) if settings else None
    with _lock:
        old, _app, _overrides = _app, App(checked) if checked else None, settings
    if old:
        old.close()


@contextmanager
def use(app: App) -> Iterator[App]:
    """Make `app` the process-wide one for a while, whatever `configure` is told meanwhile."""
    _swapped.append(app)
    try:
        yield app
    finally:
        _swapped.remove(app)
        app.close()


def transaction(app: App, connection: object) -> object:
    """The connection that an enqueue should write on, if any."""
    return host.connection(app) if connection is None and host.connection else connection


def import_modules(names: tuple[str, ...], home: os.PathLike[str]) -> None:
    """Import the user's modules, which register jobs and may call `configure`."""
    if names and os.fspath(home) not in sys.path:
        sys.path.insert(0, os.fspath(home))
    for name in names:
        module = name.partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")
        try:
            importlib.import_module(module)
        except MailqError:
            raise
        except (ModuleNotFoundError, TypeError) as error:
            missing = getattr(error, "name", None)
            if module.startswith(".") or (missing and f"{module}.".startswith(f"{missing}.")):
                raise ConfigError(f"--app (QUEUE_APP): no module {name!r} in {home} or on Python's path") from None
            raise


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
