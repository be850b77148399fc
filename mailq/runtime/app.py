"""The process-wide app: settings, store and relays, each built when first needed."""

from __future__ import annotations

import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mailq.errors import ConfigError, InvalidMail, MailqError
from mailq.jobs import integration
from mailq.jobs.store import Store
from mailq.message.address import Address, parse_address
from mailq.stores import open_store

if TYPE_CHECKING:
    from mailq.delivery.direct import Sender
    from mailq.delivery.mailer import Mailer
    from mailq.drivers.base import Driver
    from mailq.message.mime import Chunks
    from mailq.message.model import Attachment, Message
    from mailq.settings import Settings

MAX_RELAY_NAMES = 10_000  # remembered as checked


class App:
    def __init__(self, settings: Settings, driver: Driver | None = None) -> None:
        """A `driver` stands in for every relay."""
        self.settings, self.driver = settings, driver
        self._store: Store | None = None
        self._sender: tuple[int, Sender] | None = None
        self._relay_names: set[str] = set()

    @property
    def store(self) -> Store:
        if self._store is None:
            with _lock:
                settings = self.settings
                self._store = self._store or open_store(settings.store_url, settings.home, settings.queue_file_mode)
        return self._store

    def store_if_any(self) -> Store | None:
        """None if the store is a file or folder that nothing has made yet."""
        scheme, _, path = self.store.where.partition("://")
        return None if scheme in ("sqlite", "file") and not os.path.exists(path) else self.store

    @cached_property
    def from_address(self) -> Address | None:
        if not self.settings.mail_from_address:
            return None
        try:
            address = parse_address(self.settings.mail_from_address)
            return parse_address(Address(address.email, self.settings.mail_from_name or address.name))
        except InvalidMail as error:
            raise ConfigError(f"MAIL_FROM_ADDRESS, MAIL_FROM_NAME: {error}") from None

    def new_mailer(self, now: Callable[[], int]) -> Mailer:
        """A mailer with connections of its own, for one event loop."""
        from mailq.delivery.mailer import Mailer
        from mailq.delivery.relays.routes import Relays

        relays = Relays(self.settings, now, self, self.driver)
        return Mailer(relays, now, self.settings.mail_redirect_to)

    def check_relay(self, name: str) -> None:
        """Raise `ConfigError` if it is already certain that `.via(name)` leads nowhere."""
        from mailq.settings.named import LookupFailed, find

        if name not in self._relay_names:
            with suppress(LookupFailed):  # the worker will ask again
                find(self.settings, name)
            if len(self._relay_names) >= MAX_RELAY_NAMES:
                self._relay_names.clear()
            self._relay_names.add(name)

    def as_sent(self, message: Message, parts: Mapping[Attachment, bytes]) -> Chunks:
        """The message as its first relay would get it: redirected and signed."""
        from mailq.delivery.redirect import redirected
        from mailq.delivery.relays.relay import build_signer
        from mailq.message.mime import compose
        from mailq.settings.named import chain, find

        settings = self.settings
        content = compose(redirected(message, to) if (to := message.redirect_to) else message, parts)
        if self.driver:
            return content
        signer = build_signer(find(settings, message.via) if message.via else chain(settings)[0])
        return signer.sign(content) if signer else content

    @property
    def sender(self) -> Sender:
        with _lock:
            if not self._sender or self._sender[0] != os.getpid():  # its thread does not survive a fork
                from mailq.delivery.direct import Sender

                mailer = self.new_mailer(lambda: time.time_ns() // 1_000_000)
                self._sender = os.getpid(), Sender(mailer, self, self.settings.mail_timeout)
            return self._sender[1]

    def close(self) -> None:
        if self._sender:
            self._sender[1].close()
            self._sender = None
        if self._store:
            self._store.close()


_lock = threading.RLock()
_overrides: dict[str, Any] = {}
_app: App | None = None
_swapped: list[App] = []


def current() -> App:
    global _app
    if _swapped:
        return _swapped[-1]
    app: App | None = integration.active.test_app()
    if app:
        return app
    if _app is None:
        with _lock:
            _app = _app or App(settings_with())
    return _app


def settings_with(**changes: Any) -> Settings:
    """The settings as they would be read now, with these on top."""
    from mailq.settings import load_settings

    return load_settings(_overrides | changes, integration.active.default_settings)


def configure(**settings: Any) -> None:
    """Set settings in code, by their names in lower case. Wins over the environment; replaces an earlier call."""
    from mailq.settings import load_settings

    global _app, _overrides
    checked = load_settings(settings, integration.active.default_settings) if settings else None
    with _lock:
        old, _app, _overrides = _app, App(checked) if checked else None, settings
    if old:
        old.close()


def reload() -> None:
    """Read the settings anew at the next use, keeping what `configure` was told."""
    global _app
    with _lock:
        old, _app = _app, None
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
    return integration.active.transaction(app, connection)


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
