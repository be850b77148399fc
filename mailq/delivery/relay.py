"""A relay: a driver, built from the settings, and its health."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mailq.delivery.health import Health
from mailq.drivers.parcel import Driver
from mailq.settings import Settings


@dataclass
class Relay:
    driver: Driver
    connections: int
    health: Health
    in_flight: int = 0


def build_relay(settings: Settings, now: Callable[[], int], driver: Driver | None = None) -> Relay:
    return Relay(driver or build_driver(settings), settings.mail_connections, Health("default", now))


def build_driver(settings: Settings) -> Driver:
    if settings.driver == "log":
        from mailq.drivers.log import LogDriver

        return LogDriver()
    if settings.driver == "sendmail":
        from mailq.drivers.sendmail import SendmailDriver

        return SendmailDriver(settings.sendmail_path, settings.mail_connections, settings.mail_timeout)
    from mailq.drivers.smtp.connect import Server
    from mailq.drivers.smtp.pool import SmtpDriver

    server = Server(
        host=settings.host,
        port=settings.mail_port,
        encryption=settings.encryption,
        username=settings.mail_username,
        password=settings.mail_password.get_secret_value() if settings.mail_password else None,
        ca_file=settings.mail_ca_file and str(settings.home / settings.mail_ca_file),
        ehlo_name=settings.mail_ehlo_name,
        timeout=settings.mail_timeout,
    )
    return SmtpDriver(server, settings.mail_connections)
