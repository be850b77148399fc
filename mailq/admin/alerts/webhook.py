"""Posts an alert as Slack's incoming webhooks take it. The URL is a secret, so no error shows it."""

from __future__ import annotations

import html
from urllib.parse import urlsplit

import msgspec

from mailq.errors import ConfigError
from mailq.redact import printable

TIMEOUT_S = 15


class WebhookError(Exception):
    """The alert was not taken."""


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        fit = False
    if not (fit and url.isascii() and url.isprintable() and " " not in url):
        raise ConfigError("QUEUE_ALERT_WEBHOOK must be a URL like https://hooks.example.com/PATH, with no user name")
    return url


def post(url: str, text: str) -> None:
    import http.client
    import urllib.error
    import urllib.request

    from mailq.tls import client_context

    class NoRedirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *_: object) -> None:
            """The post would be followed by a GET, whose success would hide that the alert was lost."""

    body = msgspec.json.encode({"text": html.escape(text, quote=False)})  # Slack reads <...> as a link or a mention
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", "User-Agent": "mailq"})
    try:
        https = urllib.request.HTTPSHandler(context=client_context())
        urllib.request.build_opener(NoRedirects, https).open(request, timeout=TIMEOUT_S).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise WebhookError(f"QUEUE_ALERT_WEBHOOK answered {error.code}") from None
    except http.client.HTTPException as error:  # its text is the server's, which may repeat the URL
        raise WebhookError(f"QUEUE_ALERT_WEBHOOK gave no proper answer ({type(error).__name__})") from None
    except (OSError, UnicodeError) as error:
        reason = printable(str(getattr(error, "reason", error)))
        raise WebhookError(f"can't reach QUEUE_ALERT_WEBHOOK: {reason}") from None
