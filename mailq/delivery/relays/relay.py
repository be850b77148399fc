"""A relay: a driver, built from the settings, with its health, its rate and its signature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mailq.delivery.breaker import Health
from mailq.delivery.rate.limiter import RateLimiter
from mailq.delivery.relays.storage import Storage
from mailq.drivers.base import Driver
from mailq.errors import ConfigError
from mailq.settings.named import NamedRelay

if TYPE_CHECKING:
    from mailq.delivery.dkim.signer import Signer
    from mailq.drivers.smtp.connect import SmtpServer


@dataclass(eq=False)
class Relay:
    driver: Driver
    connections: int
    health: Health
    limiter: RateLimiter | None = None
    signer: Signer | None = None
    in_flight: int = 0
    informed: bool = False  # of what other workers know of its health

    @property
    def busy_recovering(self) -> bool:
        """Paused, or already being probed."""
        return not self.health.allow(1, self.in_flight).jobs

    async def close(self) -> None:
        await self.driver.close()
        if self.limiter:
            await self.limiter.close()


def build_relay(named: NamedRelay, health: Health, storage: Storage) -> Relay:
    settings = named.settings
    limiter = RateLimiter(storage.store, named.name, settings.mail_rate) if settings.mail_rate else None
    return Relay(build_driver(named, storage), settings.mail_connections, health, limiter, build_signer(named))


def build_signer(named: NamedRelay) -> Signer | None:
    if not named.settings.mail_dkim_domain:
        return None
    from mailq.delivery.dkim.signer import Signer

    try:
        return Signer(named.settings)
    except ConfigError as error:
        raise ConfigError(named.reword(str(error))) from None


def build_driver(named: NamedRelay, storage: Storage) -> Driver:
    settings = named.settings
    if settings.driver == "log":
        from mailq.drivers.log import LogDriver

        return LogDriver()
    if settings.driver == "sendmail":
        from mailq.drivers.sendmail import SendmailDriver

        return SendmailDriver(settings.sendmail_path, settings.mail_connections, settings.mail_timeout)
    from mailq.drivers.smtp.pool import SmtpDriver

    return SmtpDriver(build_server(named, storage), settings.mail_connections)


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
        timeout=settings.mail_timeout,
        tokens=tokens,
        reword=named.reword,
    )
