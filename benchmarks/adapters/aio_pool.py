"""Eight persistent aiosmtplib connections, opened on first use."""

from __future__ import annotations

import asyncio

import aiosmtplib

from benchmarks.adapters.common import CONFIG, CONNECTIONS, HOST
from benchmarks.workload import EHLO_NAME, Mail, email_message


def client() -> aiosmtplib.SMTP:
    return aiosmtplib.SMTP(hostname=HOST, port=CONFIG["smtp_port"], local_hostname=EHLO_NAME, start_tls=False)


_idle: asyncio.LifoQueue[aiosmtplib.SMTP] = asyncio.LifoQueue()
for _ in range(CONNECTIONS):
    _idle.put_nowait(client())


async def send(mail: Mail) -> None:
    smtp = await _idle.get()
    try:
        if not smtp.is_connected:
            await smtp.connect()
        await smtp.send_message(email_message(mail))
    finally:
        _idle.put_nowait(smtp)
