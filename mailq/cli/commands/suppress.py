from __future__ import annotations

from typing import BinaryIO

import click

from mailq.api.suppressions import Suppressions
from mailq.cli.address_file import read_addresses
from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, plain, print_json, print_table
from mailq.message.address import Address, parse_address, split_addresses

_addresses = click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
_file = click.option("--file", type=click.File("rb"), help="One address a line, or a CSV file; - for stdin.")


@click.group()
def suppress() -> None:
    """Keep the list of addresses that get no mail."""


@suppress.command(cls=Command)
@_addresses
@_file
@click.option("--reason", default="added by hand", show_default=True)
def add(addresses: tuple[str, ...], file: BinaryIO | None, reason: str) -> None:
    """Send no more mail to these addresses, even what is already queued."""
    wanted = _gather(addresses, file)
    existing_store()
    added = Suppressions.add(wanted, reason=reason)
    click.echo(f"Suppressed {added:,}." + (f" {len(wanted) - added:,} already listed." if added < len(wanted) else ""))


@suppress.command(cls=Command)
@_addresses
@_file
def remove(addresses: tuple[str, ...], file: BinaryIO | None) -> None:
    """Let mail go to these addresses again. `mailq retry` then sends what skipped them."""
    wanted = _gather(addresses, file)
    existing_store()
    removed = Suppressions.remove(wanted)
    click.echo(f"Removed {removed:,}.")
    if removed < len(wanted):
        raise click.ClickException(f"not on the list: {len(wanted) - removed:,} of {len(wanted):,}")


@suppress.command("list", cls=Command)
@click.argument("prefix", default="")
@json_option
def list_(prefix: str, as_json: bool) -> None:
    """Show the list, or the addresses that begin with PREFIX."""
    existing_store()
    entries = list(Suppressions.all(prefix))
    if as_json:
        print_json(entries)
    elif entries:
        print_table(["address", "since", "reason"], [[e.address, local(e.since), e.reason] for e in entries], 254)
    else:
        click.echo(f"No suppressed address begins with {plain(prefix)}." if prefix else "No address is suppressed.")


def _gather(addresses: tuple[str, ...], file: BinaryIO | None) -> list[Address]:
    if not addresses and not file:
        raise click.UsageError("give addresses, or --file")
    found = [parse_address(item) for text in addresses for item in split_addresses(text)]
    return list({address.email.lower(): address for address in found + (read_addresses(file) if file else [])}.values())
