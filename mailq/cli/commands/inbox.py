from __future__ import annotations

import os
from ipaddress import ip_address

import click

from mailq.admin.extras import require
from mailq.admin.network import bind, url_of
from mailq.cli.base import AppCommand
from mailq.runtime.app import current

_PORT = click.IntRange(0, 65535)
_OAUTH = [f"mail_oauth_{name}" for name in ("token_url", "client_id", "client_secret", "refresh_token")]


@click.command(cls=AppCommand)
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, the pages ask for a secret.")
@click.option("--port", type=_PORT, default=8025, show_default=True, help="For the pages; 0 picks a free one.")
@click.option("--smtp-port", type=_PORT, default=1025, show_default=True, help="For the mail.")
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A host name under which the password is taken without HTTPS."
)
def inbox(host: str, port: int, smtp_port: int, allow_host: tuple[str, ...]) -> None:
    """Catch mail while developing, and preview templates. Nothing is passed on."""
    require("mailq inbox", "starlette", "uvicorn", "aiosmtpd")
    from mailq.dashboard.access import ThisMachine
    from mailq.dashboard.inbox import pages
    from mailq.dashboard.inbox.mailbox import Mailbox
    from mailq.dashboard.serve import is_loopback, secret_auth, serve

    mailbox = Mailbox()
    with bind(host, port, "--host or --port") as web, bind(host, smtp_port, "--smtp-port") as smtp:
        auth, url = (ThisMachine(), url_of(web) + "/") if is_loopback(web) else secret_auth(web, [*allow_host, host])
        setup = _setup(*smtp.getsockname()[:2])
        lines = "".join(f"    {key}={value}\n" for key, value in setup.items())
        click.echo(f"To send mail here, put these lines at the end of .env:\n\n{lines}\nThe inbox is at {url}")
        if exported := [key for key, value in setup.items() if os.environ.get(key, str(value)) != str(value)]:
            click.echo(f"The environment overrides .env, so also unset {', '.join(exported)} there.", err=True)
        serve(pages.inbox(mailbox, auth, setup), web, lambda: mailbox.listen(smtp))


def _setup(host: str, port: int) -> dict[str, object]:
    """Two settings, and any that would otherwise send the mail elsewhere or not at all."""
    settings = current().settings
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    local = ip_address(host).is_loopback
    setup: dict[str, object] = {"MAIL_HOST": host, "MAIL_PORT": port}
    if settings.mail_driver not in (None, "smtp"):
        setup["MAIL_DRIVER"] = "smtp"
    if settings.mail_encryption not in (None, "none") or not local:
        setup["MAIL_ENCRYPTION"] = "none"
    # Beyond loopback, mailq refuses to log in without encryption.
    unwanted = ["mail_relays", *_OAUTH, *([] if local else ["mail_username", "mail_password"])]
    return setup | {name.upper(): "" for name in unwanted if getattr(settings, name)}
