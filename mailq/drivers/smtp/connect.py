"""Connects, negotiates TLS and logs in, or says which setting to change."""

from __future__ import annotations

import asyncio
import socket
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast

import aiosmtplib

from mailq.drivers.smtp.link import Link

Encryption = Literal["starttls", "ssl", "none"]


class Unreachable(Exception):
    """No usable connection. `passing` when the server said to try again."""

    def __init__(self, reason: str, passing: bool = False) -> None:
        super().__init__(reason)
        self.passing = passing


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    encryption: Encryption
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    ehlo_name: str | None = None
    timeout: float = 60

    def __str__(self) -> str:
        user = f" as {self.username}" if self.username else ""
        return f"{self.host}:{self.port} ({'no TLS' if self.encryption == 'none' else self.encryption}){user}"

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)  # costly, so shared by all connections


async def connect(server: Server) -> Link:
    client = None
    try:
        client = aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            local_hostname=server.ehlo_name or socket.gethostname(),  # getfqdn() can stall on DNS
            timeout=server.timeout,
            use_tls=server.encryption == "ssl",
            start_tls=False,
            tls_context=None if server.encryption == "none" else server.tls,
        )
        async with asyncio.timeout(4 * server.timeout):  # against a server that drips its replies
            await _open(client, server)
        transport, protocol = cast(asyncio.Transport | None, client.transport), client.protocol
        if transport is None or protocol is None or transport.is_closing():
            raise Unreachable(f"{server} closed the connection", passing=True)
    except BaseException as error:
        if client:
            client.close()
        if isinstance(error, (aiosmtplib.SMTPException, OSError, ValueError)):
            raise _explain(error, server) from None
        raise
    # aiosmtplib can't pipeline, nor tell "not sent" from "maybe sent", so the transactions are ours.
    link = Link(transport, dict(client.esmtp_extensions), lambda: client.close())
    transport.set_protocol(link)
    return link


async def _open(client: aiosmtplib.SMTP, server: Server) -> None:
    await client.connect()
    await _greet(client)
    if server.encryption == "starttls":
        if not client.supports_extension("starttls"):
            raise Unreachable(
                f"{server} offers no STARTTLS, so nothing was sent. Use the server's TLS port as MAIL_PORT or,"
                " on a network that you trust, set MAIL_ENCRYPTION=none"
            )
        await client.starttls()
        await _greet(client)
    if server.username:
        await _log_in(client, server)


async def _greet(client: aiosmtplib.SMTP) -> None:
    try:
        await client.ehlo()
    except aiosmtplib.SMTPHeloError as error:
        if error.code < 500 or not client.is_connected:
            raise
        await client.helo()


async def _log_in(client: aiosmtplib.SMTP, server: Server) -> None:
    # One mechanism only: trying each in turn makes one wrong password count as three.
    methods = {"plain": client.auth_plain, "login": client.auth_login, "cram-md5": client.auth_crammd5}
    for name, method in methods.items():
        if name in client.server_auth_methods:
            await method(server.username or "", server.password or "")
            return
    advice = (
        "set MAIL_ENCRYPTION=starttls" if client.supports_extension("starttls") else "check MAIL_HOST and MAIL_PORT"
    )
    raise Unreachable(f"{server} offers no login by password: {advice}, or unset MAIL_USERNAME")


def _explain(error: BaseException, server: Server) -> Unreachable:
    cause = error if isinstance(error, ssl.SSLError) else error.__cause__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Unreachable(
            f"the certificate of {server} is not trusted: {cause.verify_message}. Set MAIL_HOST to a name on the"
            " certificate, or MAIL_CA_FILE to the authority that signed it"
        )
    if isinstance(cause, ssl.SSLError) and server.encryption == "ssl":
        return Unreachable(
            f"{server} does not speak TLS from the first byte ({cause.reason}); set MAIL_ENCRYPTION=starttls"
        )
    if isinstance(error, aiosmtplib.SMTPResponseException):
        words = f"{error.code} {error.message}"
        words = words.replace(server.password, "***") if server.password else words
        words = " ".join(words.encode(errors="replace").decode().split())[:500]
        passing = 400 <= error.code < 500
        if isinstance(error, aiosmtplib.SMTPAuthenticationError):
            advice = "" if passing else ". Check MAIL_USERNAME and MAIL_PASSWORD"
            return Unreachable(f"{server} refused the login: {words}{advice}", passing)
        return Unreachable(f"{server} refused the connection: {words}", passing)
    silent = "ready message" in str(error) or isinstance(cause, aiosmtplib.SMTPServerDisconnected)
    if silent and server.encryption != "ssl":
        return Unreachable(
            f"{server} sent no greeting. If that port speaks TLS from the first byte, set MAIL_ENCRYPTION=ssl"
        )
    return Unreachable(
        f"can't connect to {server}: {str(cause or '') or str(error) or 'timed out'}. Check MAIL_HOST and MAIL_PORT"
    )
