"""A relay: a driver, built from the settings, with its circuit breaker, its rate and its signature."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mailq.delivery.breaker import CircuitBreaker
from mailq.delivery.rate.limiter import RateLimiter
from mailq.delivery.relays.storage import Storage
from mailq.drivers.adapter import DriverAdapter
from mailq.drivers.base import Driver, Transport
from mailq.errors import ConfigError
from mailq.plugins import load_plugin
from mailq.settings.named import NamedRelay

if TYPE_CHECKING:
    from mailq.delivery.dkim.signer import Signer
    from mailq.drivers.smtp.connect import SmtpServer


@dataclass(eq=False)
class Relay:
    transport: Transport
    connections: int
    breaker: CircuitBreaker
    limiter: RateLimiter | None = None
    signer: Signer | None = None
    takes_mime: bool = True  # False for an API that builds the MIME from fields
    in_flight: int = 0

    async def close(self) -> None:
        await self.transport.close()
        if self.limiter:
            await self.limiter.close()


def build_relay(named: NamedRelay, breaker: CircuitBreaker, storage: Storage) -> Relay:
    settings = named.settings
    limiter = RateLimiter(storage.store, named.name, settings.mail_rate) if settings.mail_rate else None
    return Relay(build_transport(named, storage), settings.mail_connections, breaker, limiter, build_signer(named))


def build_signer(named: NamedRelay) -> Signer | None:
    if not named.settings.mail_dkim_domain:
        return None
    from mailq.delivery.dkim.signer import Signer

    try:
        return Signer(named.settings)
    except ConfigError as error:
        raise ConfigError(named.reword(str(error))) from None


def build_transport(named: NamedRelay, storage: Storage) -> Transport:
    settings = named.settings
    if settings.driver != "smtp":
        return DriverAdapter(build_driver(named), settings.mail_connections, settings.mail_timeout)
    from mailq.drivers.smtp.pool import SmtpTransport

    spare = "mail_connections" not in settings.model_fields_set
    return SmtpTransport(build_server(named, storage), settings.mail_connections, spare)


def build_driver(named: NamedRelay) -> Driver:
    settings = named.settings
    if settings.driver == "log":
        from mailq.drivers.log import LogDriver

        return LogDriver()
    if settings.driver == "sendmail":
        from mailq.drivers.sendmail import SendmailDriver

        return SendmailDriver(settings.sendmail_path)
    setting = named.reword("MAIL_DRIVER")
    kind = load_plugin("mailq.drivers", settings.driver, setting, "smtp, sendmail, log")
    if not inspect.iscoroutinefunction(getattr(kind, "send", None)):
        raise ConfigError(f"{setting}: {settings.driver} has no `async def send(self, submission)`")
    driver: Driver = kind(settings) if inspect.signature(kind).parameters else kind()
    return driver


def build_server(named: NamedRelay, storage: Storage) -> SmtpServer:
    from mailq.drivers.smtp.connect import SmtpServer

    settings, tokens = named.settings, None
    if settings.uses_oauth:
        from mailq.delivery.relays.oauth import tokens_for

        tokens = tokens_for(settings, storage)
    return SmtpServer(
        host=settings.host,
        port=settings.mail_port,
        encryption=settings.encryption,
        username=settings.mail_username,
        password=settings.mail_password.get_secret_value() if settings.mail_password else None,
        ca_file=settings.mail_ca_file and str(settings.home / settings.mail_ca_file),
        ehlo_name=settings.mail_ehlo_name,
        timeout_s=settings.mail_timeout,
        tokens=tokens,
        reword=named.reword,
    )
