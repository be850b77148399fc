"""The three doors: a secret, the user's own callback, and being on this machine."""

from __future__ import annotations

import hashlib
import inspect
import re
import secrets
import threading
from collections.abc import Awaitable, Callable
from time import monotonic

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Page

Verdict = bool | Response | None
Authorize = Callable[[Request], Verdict | Awaitable[Verdict]]

SESSION_S = 7 * 86400  # seconds
GUESSES = 10  # wrong ones, from one address in one minute

_THIS_MACHINE = re.compile(r"(([\w-]+\.)*localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE | re.ASCII)


class Callback:
    def __init__(self, authorize: Authorize) -> None:
        self._authorize = authorize

    def pages(self) -> list[Page]:
        return []

    async def stop(self, visit: RequestContext) -> Response | None:
        verdict = await run_in_threadpool(self._authorize, visit.request)
        if inspect.isawaitable(verdict):
            verdict = await verdict
        if verdict is True:
            return None
        if isinstance(verdict, Response):
            return verdict
        if not verdict:
            raise HTTPException(403, "You may not see this page.")
        # Not taken for a yes: an anonymous user, or another framework's redirect, is truthy too.
        raise TypeError(f"authorize must return True, False or a Starlette response, not {type(verdict).__name__}")


class ThisMachine:
    """For a loopback address. Another site can point its own name there, but its requests then carry that name."""

    def pages(self) -> list[Page]:
        return []

    async def stop(self, visit: RequestContext) -> Response | None:
        if not _THIS_MACHINE.fullmatch(visit.request.headers.get("host", "")):
            raise HTTPException(403, "Open this page as localhost or 127.0.0.1.")
        return None


class Secret:
    """A password, or else a random token, which is exchanged for a session that ends with the process."""

    def __init__(self, password: str | None, port: int) -> None:
        self.token = None if password else secrets.token_urlsafe(24)
        self._secret = _digest(password or self.token or "")
        self._cookie = f"mailq-{port}"  # browsers share cookies between the ports of a host
        self._sessions: dict[bytes, float] = {}
        self._minute, self._wrong = 0, dict[str, int]()
        self._lock = threading.Lock()

    def pages(self) -> list[Page]:
        return [Page("/sign-in", self._sign_in, "POST", public=True), Page("/sign-out", self._sign_out, "POST")]

    async def stop(self, visit: RequestContext) -> Response | None:
        signed_in = self._sessions.get(self._session_of(visit), 0) > monotonic()
        if self.token and visit["token"] and visit.request.method == "GET":
            # Either way by a redirect, which takes the token out of the address bar.
            return visit.go(visit.here) if signed_in else self._admit(visit, visit["token"], visit.here)
        return None if signed_in else self._ask(visit, 401, visit.here if visit.request.method == "GET" else "/")

    def _sign_in(self, visit: RequestContext) -> Response:
        return self._admit(visit, visit.form.get("secret", "").strip(), visit["back"])

    def _sign_out(self, visit: RequestContext) -> Response:
        with self._lock:
            self._sessions.pop(self._session_of(visit), None)
        response = visit.go("/")
        response.delete_cookie(self._cookie)
        return response

    def _admit(self, visit: RequestContext, guess: str, back: str) -> Response:
        client, now = visit.request.client.host if visit.request.client else "", monotonic()
        with self._lock:
            if self._minute != now // 60:
                self._minute, self._wrong = int(now // 60), {}
            if not self.token and self._wrong.get(client, 0) >= GUESSES:  # a token is too long to guess
                return self._ask(visit, 429, back, "Too many wrong tries. Wait a minute.")
            if not secrets.compare_digest(_digest(guess), self._secret):
                self._wrong[client] = self._wrong.get(client, 0) + 1
                return self._ask(visit, 401, back, f"That is not the {'current token' if self.token else 'password'}.")
            session = secrets.token_urlsafe(32)
            self._sessions = {key: end for key, end in self._sessions.items() if end > now}
            self._sessions[_digest(session)] = now + SESSION_S
        response = visit.go(back)
        secure = visit.request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, session, SESSION_S, secure=secure, httponly=True, samesite="lax")
        return response

    def _session_of(self, visit: RequestContext) -> bytes:
        return _digest(visit.request.cookies.get(self._cookie, ""))

    def _ask(self, visit: RequestContext, status: int, back: str, problem: str = "") -> Response:
        return visit.render("sign-in", status, back=back, problem=problem, by_token=bool(self.token))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
