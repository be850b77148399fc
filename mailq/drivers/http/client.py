"""An HTTP client for one origin. It keeps its connections, and tells "not sent" from "maybe sent"."""

from __future__ import annotations

import io
import math
import os
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

import mailq
from mailq.drivers.base import Unreachable
from mailq.tls import client_context

if TYPE_CHECKING:
    from aiohttp import ClientSession

MAX_REPLY = 1 << 20
LARGE = 1 << 20  # a body that is written in pieces, so that the loop goes on meanwhile
IDLE_S = 4.0  # less than servers keep a connection: one that closes under a request leaves that mail in doubt

_shared_context = lru_cache(maxsize=16)(client_context)  # costly, and an app may have thousands of tenants


class NoAnswer(Exception):
    """The request may have arrived, but no whole answer came."""


class Request(NamedTuple):
    path: str
    body: bytes = b""
    headers: Mapping[str, str] = {}
    method: str = "POST"


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # whatever their letter case
    body: bytes

    def json(self) -> Any:
        """None if the body is not JSON."""
        try:
            return msgspec.json.decode(self.body)
        except (ValueError, RecursionError):
            return None

    def fields(self) -> dict[str, Any]:
        """Empty if the body is not a JSON object."""
        return data if isinstance(data := self.json(), dict) else {}

    def text(self) -> str:
        return self.body.decode(errors="replace")

    def retry_after_s(self) -> float:
        """0 if it asks for no pause."""
        value = self.headers.get("Retry-After", "")
        return as_seconds(value) or seconds_until(value)


def as_seconds(text: str) -> float:
    try:
        return seconds if 0 < (seconds := float(text)) < math.inf else 0
    except ValueError:
        return 0


def seconds_until(date: str) -> float:
    try:
        return max(parsedate_to_datetime(date).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0


class HttpClient:
    def __init__(self, origin: str, timeout_s: float, ca_file: str | None = None) -> None:
        self.origin, self._timeout_s, self._ca_file = origin, timeout_s, ca_file
        self._session: ClientSession | None = None

    async def request(self, request: Request) -> Response:
        """Raises `Unreachable` if nothing was sent, and `NoAnswer` if something may have been."""
        import aiohttp

        session, url, proxy = self._session or self._open(), self.origin + request.path, self._proxy
        data = io.BytesIO(request.body) if len(request.body) >= LARGE else request.body or None
        try:
            # A redirect would carry the key, and the mail, to a host that nobody chose.
            async with session.request(
                request.method, url, data=data, headers=request.headers, proxy=proxy, allow_redirects=False
            ) as response:
                body = b""
                while len(body) < MAX_REPLY and not response.content.at_eof():
                    body += await response.content.readany()
                return Response(response.status, response.headers, body)
        except (aiohttp.ClientError, OSError) as error:
            raise self._explain(error) from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> ClientSession:
        import aiohttp

        tls = _shared_context(self._ca_file) if self.origin.lower().startswith("https:") else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=IDLE_S),
            timeout=aiohttp.ClientTimeout(connect=self._timeout_s, sock_read=self._timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"mailq/{mailq.__version__}", "Accept": "application/json"},
        )
        return self._session

    @cached_property
    def _proxy(self) -> str | None:
        """Read once. aiohttp's `trust_env` would read it, and ~/.netrc, on a thread for every request."""
        if not any(name.lower().endswith("_proxy") for name in os.environ):
            return None
        from urllib.request import getproxies_environment, proxy_bypass

        origin = urlsplit(self.origin)
        # Plain HTTP goes only to this machine, and a proxy could read the key in it.
        proxy = getproxies_environment().get("https") if origin.scheme == "https" else None
        if not proxy or proxy_bypass(origin.netloc):
            return None
        if "://" in proxy and not proxy.lower().startswith(("http://", "https://")):
            raise Unreachable("HTTPS_PROXY must be an http:// or https:// URL")
        return proxy if "://" in proxy else f"http://{proxy}"

    def _explain(self, error: Exception) -> Exception:
        """In words of our own, since the library's may hold a header, or the proxy's password."""
        import aiohttp

        way = f"{self.origin} through HTTPS_PROXY" if self._proxy else self.origin
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "it is not valid")
            advice = "If your network inspects TLS, set MAIL_CA_FILE to its authority"
            return Unreachable(f"the certificate of {self.origin} is not trusted: {why}. {advice}")
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Unreachable(f"can't connect to {way}: the proxy answered {error.status}")
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return Unreachable(f"can't connect to {way}: timed out")
        if isinstance(error, aiohttp.ClientConnectorError):
            return Unreachable(f"can't connect to {way}: {error.os_error.strerror or type(error.os_error).__name__}")
        if isinstance(error, aiohttp.InvalidURL):
            return Unreachable(f"can't connect to {way}: the URL is not valid")
        if isinstance(error, TimeoutError):
            return NoAnswer(f"no answer within {self._timeout_s:g} s (MAIL_TIMEOUT)")
        return NoAnswer(f"no whole answer ({type(error).__name__})")
