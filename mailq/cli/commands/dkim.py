from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import click

from mailq.cli.base import Command
from mailq.delivery.relays.relay import build_signer
from mailq.errors import ConfigError
from mailq.runtime.app import current
from mailq.settings.named import chain, find
from mailq.settings.types import check_domain, check_selector


@click.group()
def dkim() -> None:
    """Make DKIM keys, and show their DNS records."""


@dkim.command(cls=Command)
@click.option("--domain", help="The signing domain (default: that of MAIL_FROM_ADDRESS).")
@click.option("--selector", help="The key's name in DNS (default: from today's date).")
@click.option("--type", "kind", type=click.Choice(["rsa", "ed25519"], False), default="rsa", show_default=True)
@click.option("--bits", type=click.Choice(["2048", "3072", "4096"]), default="2048", show_default=True, help="For RSA.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The key's file, which must be new.")
def keygen(domain: str | None, selector: str | None, kind: str, bits: str, out: Path | None) -> None:
    """Make a key, and print its DNS record and its settings."""
    from mailq.delivery.dkim.keys import generate_key

    app = current()
    home, sender = app.settings.home, app.from_address
    domain = domain or app.settings.mail_dkim_domain or (sender.email.rpartition("@")[2] if sender else None)
    if not domain:
        raise click.UsageError("give --domain, or set MAIL_FROM_ADDRESS")
    domain = _checked("--domain", check_domain, domain)
    selector = _checked("--selector", check_selector, selector or time.strftime(f"{kind}-%Y%m%d"))
    path, key = out.absolute() if out else home / f"dkim-{selector}.pem", generate_key(kind, int(bits))
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.pem())
    except FileExistsError:
        raise ConfigError(f"{path} exists, and may be in use; give another --selector or --out") from None
    except OSError as error:
        raise ConfigError(f"can't write {path}: {error.strerror}") from None
    shown = path.relative_to(home) if path.is_relative_to(home) else path
    click.echo(f"Wrote the private key to {path}. Keep it out of version control.\n\nPublish this record:\n")
    click.echo(_zone_line(domain, selector, key.record()))
    click.echo("\nOnce it is in DNS, add to .env:\n")
    click.echo(f"MAIL_DKIM_DOMAIN={domain}\nMAIL_DKIM_SELECTOR={selector}\nMAIL_DKIM_KEY_FILE={shown}")


@dkim.command(cls=Command)
@click.option("--via", metavar="RELAY", help="For this relay's keys.")
def record(via: str | None) -> None:
    """Print the DNS records of the keys in use."""
    settings = current().settings
    signers = filter(None, map(build_signer, [find(settings, via)] if via else chain(settings)))
    lines = [_zone_line(one.domain, selector, key.record()) for one in signers for selector, key in one.keys.items()]
    if not lines:
        raise ConfigError("MAIL_DKIM_KEY_FILE is not set; `mailq dkim keygen` makes a key")
    click.echo("\n".join(dict.fromkeys(lines)))


def _checked(option: str, check: Callable[[str], str], value: str) -> str:
    try:
        return check(value)
    except ValueError as error:
        raise click.UsageError(f"{option}: {error}") from None


def _zone_line(domain: str, selector: str, text: str) -> str:
    strings = " ".join(f'"{piece}"' for piece in re.findall(".{1,255}", text))  # the most that one string holds
    return f"{selector}._domainkey.{domain}. IN TXT {strings}"
