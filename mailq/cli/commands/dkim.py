from __future__ import annotations

from pathlib import Path

import click

from mailq.admin.dkim import dns_records, key_name, write_key
from mailq.cli.base import AppCommand
from mailq.runtime.app import current


@click.group()
def dkim() -> None:
    """Make DKIM keys, and show their DNS records."""


@dkim.command(cls=AppCommand)
@click.option("--domain", help="The domain that signs. Default: MAIL_DKIM_DOMAIN, or that of MAIL_FROM_ADDRESS.")
@click.option("--selector", help="The key's name in DNS. Default: a name made from today's date.")
@click.option("--type", "kind", type=click.Choice(["rsa", "ed25519"], False), default="rsa", show_default=True)
@click.option(
    "--bits",
    type=click.Choice(["2048", "3072", "4096"]),
    default="2048",
    show_default=True,
    help="The size of an RSA key.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the key to this file, which must not exist. Default: dkim-SELECTOR.pem in the home folder.",
)
def keygen(domain: str | None, selector: str | None, kind: str, bits: str, out: Path | None) -> None:
    """Make a key, and print its DNS record and its settings."""
    app = current()
    home, sender = app.settings.home, app.from_address
    try:
        domain, selector = key_name(domain or app.settings.mail_dkim_domain, selector, kind, sender)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    path = out.absolute() if out else home / f"dkim-{selector}.pem"
    dns_record = write_key(path, kind, int(bits), domain, selector)
    shown = path.relative_to(home) if path.is_relative_to(home) else path
    click.echo(f"Wrote the private key to {path}. Keep it out of version control.\n\nPublish this record:\n")
    click.echo(dns_record)
    click.echo("\nOnce it is in DNS, add to .env:\n")
    click.echo(f"MAIL_DKIM_DOMAIN={domain}\nMAIL_DKIM_SELECTOR={selector}\nMAIL_DKIM_KEY_FILE={shown}")


@dkim.command(cls=AppCommand)
@click.option("--via", metavar="RELAY", help="Print the records of this relay's keys.")
def record(via: str | None) -> None:
    """Print the DNS records of the keys in use."""
    click.echo("\n".join(dns_records(current().settings, via)))
