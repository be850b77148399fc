from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

import click

from mailq import Address, Suppressed, Suppressions
from mailq.admin import suppression_list
from mailq.cli.base import AppCommand, json_option
from mailq.cli.output import local, plain, print_json_list, print_table
from mailq.merge.address_file import read_addresses
from mailq.runtime.app import current

_addresses = click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
_file = click.option("--file", type=click.File("rb"), help="One address a line, or a CSV file; - for stdin.")
_encoding = click.option("--encoding", default="UTF-8", show_default=True, metavar="NAME", help="Of the file.")


@click.group()
def suppress() -> None:
    """Keep the list of addresses that get no mail."""


@suppress.command(cls=AppCommand)
@_addresses
@_file
@_encoding
@click.option("--reason", default="added by hand", show_default=True)
def add(addresses: tuple[str, ...], file: BinaryIO | None, encoding: str, reason: str) -> None:
    """Send no more mail to these addresses, even what is already queued."""
    more = _from_file(addresses, file, encoding)
    wanted, added = suppression_list.add(current().store, addresses, reason, more)
    click.echo(f"Suppressed {added:,}." + (f" {wanted - added:,} already listed." if added < wanted else ""))


@suppress.command(cls=AppCommand)
@_addresses
@_file
@_encoding
def remove(addresses: tuple[str, ...], file: BinaryIO | None, encoding: str) -> None:
    """Let mail go to these addresses again. `mailq retry` then sends what skipped them."""
    more = _from_file(addresses, file, encoding)
    wanted, removed = suppression_list.remove(current().store, addresses, more)
    click.echo(f"Removed {removed:,}.")
    if removed < wanted:
        raise click.ClickException(f"not on the list: {wanted - removed:,} of {wanted:,}")


@suppress.command("list", cls=AppCommand)
@click.argument("prefix", default="")
@json_option
def list_(prefix: str, as_json: bool) -> None:
    """Show the list, or the addresses that begin with PREFIX."""
    entries = Suppressions.all(prefix)
    if as_json:
        print_json_list(entries)
    elif first := next(entries, None):
        print_table(["address", "since", "reason"], map(_as_row, chain([first], entries)), 254)
    else:
        click.echo(f"No suppressed address begins with {plain(prefix)}." if prefix else "No address is suppressed.")


def _as_row(entry: Suppressed) -> list[str]:
    scope = "(stops only mail with an unsubscribe link) " * entry.only_unsubscribable
    return [entry.address, local(entry.since), scope + entry.reason]


def _from_file(addresses: tuple[str, ...], file: BinaryIO | None, encoding: str) -> Iterable[Address]:
    if not addresses and not file:
        raise click.UsageError("give addresses, or --file")
    return read_addresses(file, encoding) if file else ()
