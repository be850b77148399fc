"""Local servers that behave as the providers' documents say theirs do."""

import asyncio
import json
import logging
import ssl
import threading
import time
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

AUTHORITY = trustme.CA()
TLS = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
AUTHORITY.issue_cert("127.0.0.1").configure_cert(TLS)

logging.getLogger("mail.log").setLevel(logging.ERROR)


class TokenEndpoint(ThreadingHTTPServer):
    """Grants tokens over HTTPS, and replaces the refresh token each time, as Microsoft's does."""

    def __init__(self, tls=TLS):
        super().__init__(("127.0.0.1", 0), _TokenRequest)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests, self.valid, self.refresh_token, self.life, self.answer = [], set(), "refresh-0", 3600, None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def settings(self):
        return {
            "MAIL_PASSWORD": None,
            "MAIL_OAUTH_TOKEN_URL": f"https://127.0.0.1:{self.server_port}/token",
            "MAIL_OAUTH_CLIENT_ID": "client",
            "MAIL_OAUTH_CLIENT_SECRET": "s3cr&t",
        }

    def grant(self, form):
        self.requests.append(form)
        if self.answer:
            return self.answer
        if form.get("client_secret") != "s3cr&t":
            return 401, {"error": "invalid_client", "error_description": f"{form.get('client_secret')} is wrong"}
        if form["grant_type"] == "refresh_token" and form["refresh_token"] != self.refresh_token:
            return 400, {"error": "invalid_grant"}
        self.valid.add(token := f"access-{len(self.requests)}")
        self.refresh_token = f"refresh-{len(self.requests)}"
        return 200, {"access_token": token, "expires_in": str(self.life), "refresh_token": self.refresh_token}

    def close(self):
        self.shutdown()
        self.server_close()


class _TokenRequest(BaseHTTPRequestHandler):
    def do_POST(self):
        status, answer = self.server.grant(
            dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        )
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Provider:
    """Wants STARTTLS and a login. `refusals` lists each time that it had to say no to a mail."""

    username, pipelining = "app@sender.test", True
    most_connections = most_per_connection = most_per_message = per_second = daily = 10**9
    wrong_password = "535 5.7.8 Authentication failed"
    over_quota = "550 5.4.5 Daily user sending limit exceeded."

    def __init__(self, tokens=()):
        self.tokens, self.recipients, self.times, self.refusals, self.logins, self.open = tokens, [], [], [], 0, 0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(self._loop.create_server(self._session, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def serve(self, site):
        AUTHORITY.cert_pem.write_to_path(site.home / "ca.pem")
        site.set(MAIL_HOST="127.0.0.1", MAIL_PORT=self.port, MAIL_ENCRYPTION="starttls", MAIL_CA_FILE="ca.pem")
        site.set(MAIL_USERNAME=self.username, MAIL_PASSWORD="right")
        return self

    def close(self):
        async def finish():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _session(self):
        options = {"require_starttls": True, "auth_required": True, "authenticator": self._check_password}
        return _Session(self, hostname="provider.test", tls_context=TLS, loop=self._loop, **options)

    def _check_password(self, server, session, envelope, mechanism, login):
        if (login.login.decode(), login.password) == (self.username, b"right"):
            return self._admit(server)
        return AuthResult(success=False, handled=False, message=self.wrong_password)

    def _admit(self, server):
        self.logins, self.open, server.admitted = self.logins + 1, self.open + 1, True
        return AuthResult(success=True)

    async def auth_XOAUTH2(self, server, arguments):
        if b64decode(arguments[1]).decode() in [f"user={self.username}\1auth=Bearer {t}\1\1" for t in self.tokens]:
            return self._admit(server)
        await server.challenge_auth(b64encode(b'{"status":"401"}'), encode_to_b64=False)
        return AuthResult(success=False, handled=False, message=f"535 5.7.3 Authentication unsuccessful {arguments[1]}")

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        return [*responses[:-1], *["250-PIPELINING"] * self.pipelining, responses[-1]]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if len(envelope.rcpt_tos) >= self.most_per_message:
            return self._refuse("452 4.5.3 Too many recipients")
        envelope.rcpt_tos.append(address)
        return "250 Ok"

    async def handle_DATA(self, server, session, envelope):
        now, count = time.time(), len(envelope.rcpt_tos)
        if self.open > self.most_connections:
            return self._refuse("432 4.3.2 Concurrent connections limit exceeded")
        if server.delivered >= self.most_per_connection:
            return self._refuse("421 4.7.0 Try again later, closing connection.")
        if len(self.recipients) + count > self.daily:
            return self._refuse(self.over_quota)
        if sum(at > now - 1 for at in self.times) + count > self.per_second:
            return self._refuse("454 Throttling failure: Maximum sending rate exceeded")
        server.delivered += 1
        self.recipients += envelope.rcpt_tos
        self.times += [now] * count
        return f"250 Ok 0100018c{len(self.recipients):08}-11111111-2222-000000"

    def _refuse(self, reply):
        self.refusals.append(reply)
        return reply


class _Session(SMTP):
    delivered, admitted = 0, False

    def connection_lost(self, error):
        self.event_handler.open -= self.admitted
        super().connection_lost(error)


class Gmail(Provider):
    most_per_connection = 10  # about a hundred, in life
    wrong_password = "534 5.7.9 Application-specific password required."


class Microsoft365(Provider):
    most_connections = 3
    wrong_password = "535 5.7.139 Authentication unsuccessful, basic authentication is disabled."
    over_quota = "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException"


class Ses(Provider):
    username, pipelining, most_per_message = "AKIAEXAMPLE", False, 50
    over_quota = "454 Throttling failure: Daily message quota exceeded"


class SendGrid(Provider):
    username = "apikey"
    over_quota = "451 Authentication failed: Maximum credits exceeded"


class Mailgun(Provider):
    username = "postmaster@mg.sender.test"
    over_quota = "421 Domain mg.sender.test is not allowed to send: recipient limit exceeded"
