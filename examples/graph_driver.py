"""A driver from outside the package: it sends by Microsoft Graph. It has not been tried against the live service.

Register an app with the application permission Mail.Send, install aiohttp, copy this file beside your .env, and set:

    MAIL_DRIVER=graph_driver:GraphDriver
    MAIL_OAUTH_TOKEN_URL=https://login.microsoftonline.com/your-tenant-id/oauth2/v2.0/token
    MAIL_OAUTH_CLIENT_ID=your-application-id
    MAIL_OAUTH_CLIENT_SECRET=your-client-secret
    MAIL_RATE="30/min, 10000/day"

Each mail goes from the mailbox of its sender. Graph allows four requests at once, over all your workers.
"""

import asyncio
import email.policy
import time
from base64 import b64encode
from email.parser import BytesHeaderParser
from urllib.parse import quote

import aiohttp

from mailq import ConfigError
from mailq.drivers import DeliveryStatus, RecipientResult, Scope, Submission, Unreachable

NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
AS_WRITTEN = email.policy.SMTP.clone(refold_source="none")


class GraphDriver:
    def __init__(self, settings):
        if not (settings.mail_oauth_token_url and settings.mail_oauth_client_id and settings.mail_oauth_client_secret):
            raise ConfigError("Graph needs MAIL_OAUTH_TOKEN_URL, MAIL_OAUTH_CLIENT_ID and MAIL_OAUTH_CLIENT_SECRET")
        self.settings = settings
        self.where = (settings.mail_api_url or "https://graph.microsoft.com").rstrip("/")
        self.session = None
        self.token, self.token_ends, self.token_lock = "", 0.0, asyncio.Lock()

    async def send(self, submission: Submission) -> RecipientResult:
        # mailq gives `send` MAIL_TIMEOUT in all. A wait that ends before the mail leaves must end sooner than that.
        wait_s = self.settings.mail_timeout / 3
        self.session = self.session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=wait_s), trust_env=True
        )
        headers = {"Authorization": f"Bearer {await self.get_token(wait_s)}", "Content-Type": "text/plain"}
        url = f"{self.where}/v1.0/users/{quote(submission.message.from_.email, safe='@')}/sendMail"
        body = b64encode(addressed(submission))
        try:
            async with self.session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                return await self.read(response, several=len(submission.recipients) > 1)
        except NOT_CONNECTED:  # any other error is left to mailq, which records "may have been delivered"
            raise Unreachable(f"can't connect to {self.where}") from None

    async def close(self):
        session, self.session = self.session, None
        if session:
            await session.close()

    async def get_token(self, wait_s):
        form = {
            "grant_type": "client_credentials",
            "client_id": self.settings.mail_oauth_client_id,
            "client_secret": self.settings.mail_oauth_client_secret.get_secret_value(),
            "scope": "https://graph.microsoft.com/.default",
        }
        try:
            async with asyncio.timeout(wait_s), self.token_lock:
                if time.monotonic() >= self.token_ends:
                    url = self.settings.mail_oauth_token_url
                    async with self.session.post(url, data=form, allow_redirects=False) as response:
                        answer = await response.json()
                    self.token = answer["access_token"]
                    self.token_ends = time.monotonic() + float(answer["expires_in"]) - 60
        except (aiohttp.ClientError, OSError, KeyError, TypeError, ValueError):
            raise Unreachable("got no token; check the MAIL_OAUTH_* settings") from None
        return self.token

    async def read(self, response, several):
        if response.status == 202:
            return RecipientResult(DeliveryStatus.ACCEPTED, "accepted")
        try:
            name = str((await response.json())["error"]["code"])[:100]
        except (aiohttp.ContentTypeError, KeyError, TypeError, ValueError):
            name = ""
        pause = response.headers.get("Retry-After", "")
        if response.status == 401:
            self.token_ends = 0.0
        if response.status in (401, 429, 503) or response.status // 100 == 3:
            status, scope = DeliveryStatus.DEFERRED, Scope.RELAY
        elif name == "ErrorInvalidRecipients":  # it doesn't say which, so mailq is asked for smaller groups
            status, scope = DeliveryStatus.TOO_MANY_RECIPIENTS if several else DeliveryStatus.REFUSED, Scope.RECIPIENT
        elif response.status in (400, 413):
            status, scope = DeliveryStatus.REFUSED, Scope.MESSAGE
        elif response.status // 100 == 4:  # a missing mailbox, a missing permission or a spent quota
            status, scope = DeliveryStatus.DEFERRED, Scope.AMBIGUOUS
        else:
            status, scope = DeliveryStatus.UNKNOWN, Scope.RELAY
        code = f"HTTP {response.status} {name}".strip()
        return RecipientResult(status, code, scope, code, code, retry_after_s=int(pause) if pause.isdecimal() else 0)


def addressed(submission: Submission) -> bytes:
    """Graph has no envelope: it sends to whoever the headers name. So they must name these recipients and no others."""
    head, blank, body = submission.as_bytes().partition(b"\r\n\r\n")
    headers = BytesHeaderParser(policy=AS_WRITTEN).parsebytes(head + blank)
    mail, left = submission.message, set(submission.recipients)
    for name, addresses in (("To", mail.to), ("Cc", mail.cc), ("Bcc", mail.bcc)):
        del headers[name]
        if chosen := {one.email: str(one) for one in addresses if one.email in left}:
            headers[name] = ", ".join(chosen.values())
            left -= chosen.keys()
    return b"".join(AS_WRITTEN.fold_binary(*one) for one in headers.raw_items()) + b"\r\n" + body
