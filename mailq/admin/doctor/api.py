"""Checks of a relay that is a provider's HTTP API. None of them sends mail."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

from mailq.admin.doctor.finding import Finding
from mailq.delivery.relays.relay import build_api_driver
from mailq.drivers.base import Unreachable
from mailq.drivers.http.base import HttpDriver, KeyCheck
from mailq.drivers.http.exchange import NoAnswer
from mailq.errors import ConfigError
from mailq.settings.named import NamedRelay


def check_api(named: NamedRelay, sender: str) -> Iterator[Finding]:
    try:
        driver = build_api_driver(named)
    except ConfigError as error:
        yield Finding("API key", "fail", str(error))
        return
    try:
        status, detail = asyncio.run(_check_key(driver, sender))
    except (Unreachable, NoAnswer) as error:
        yield from (Finding("connection", "fail", str(error)), Finding("API key", "skip", "needs a connection"))
        return
    yield from (Finding("connection", "ok", driver.where), Finding("API key", status, detail))
    if named.settings.mail_api_batch > driver.max_batch:
        most = f"{driver.max_batch} mails" if driver.max_batch > 1 else "one mail"
        yield Finding("batch", "warn", named.reword(f"{driver.name} takes {most} in a request; lower MAIL_API_BATCH"))
    if not named.settings.mail_webhook_secret:
        yield Finding("events", "skip", named.reword("to hear of bounces, set MAIL_WEBHOOK_SECRET and add a webhook"))


async def _check_key(driver: HttpDriver, sender: str) -> KeyCheck:
    try:
        return await driver.check_key(sender)
    finally:
        await driver.close()
