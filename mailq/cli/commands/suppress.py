from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from typing import BinaryIO

import click

from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, plain, print_json_list, print_table
from mailq.delivery.suppression import Suppression, lift, suppressed
from mailq.delivery.suppression import suppress as add_entries
from mailq.errors import StoreError
from mailq.jobs.info import moment
from mailq.jobs.operations import PAGE
from mailq.jobs.store import Store
from mailq.merge.address_file import read_addresses
from mailq.message.address import parse_address, split_addresses

_addresses = click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
_file = click.option("--file", type=click.File("rb"), help="One address a line, or a CSV file; - for stdin.")
_encoding = click.option("--encoding", default="UTF-8", show_default=True, metavar="NAME", help="Of the file.")


@click.group()
def suppress() -> None:
    """Keep the list of addresses that get no mail."""


@suppress.command(cls=Command)
@_addresses
@_file
@_encoding
@click.option("--reason", default="added by hand", show_default=True)
def add(addresses: tuple[str, ...], file: BinaryIO | None, encoding: str, reason: str) -> None:
    """Send no more mail to these addresses, even what is already queued."""
    wanted, added = _apply(lambda store, page: add_entries(store, page, reason), addresses, file, encoding)
    click.echo(f"Suppressed {added:,}." + (f" {wanted - added:,} already listed." if added < wanted else ""))


@suppress.command(cls=Command)
@_addresses
@_file
@_encoding
def remove(addresses: tuple[str, ...], file: BinaryIO | None, encoding: str) -> None:
    """Let mail go to these addresses again. `mailq retry` then sends what skipped them."""
    wanted, removed = _apply(lift, addresses, file, encoding)
    click.echo(f"Removed {removed:,}.")
    if removed < wanted:
        raise click.ClickException(f"not on the list: {wanted - removed:,} of {wanted:,}")


@suppress.command("list", cls=Command)
@click.argument("prefix", default="")
@json_option
def list_(prefix: str, as_json: bool) -> None:
    """Show the list, or the addresses that begin with PREFIX."""
    entries = _entries(existing_store(), prefix)
    if as_json:
        print_json_list(map(_as_json, entries))
    elif first := next(entries, None):
        print_table(["address", "since", "reason"], map(_as_row, chain([first], entries)), 254)
    else:
        click.echo(f"No suppressed address begins with {plain(prefix)}." if prefix else "No address is suppressed.")


def _entries(store: Store, prefix: str) -> Iterator[Suppression]:
    after = ""
    while page := suppressed(store, prefix, after, PAGE):
        yield from page
        after = page[-1].address


def _as_json(entry: Suppression) -> dict[str, object]:
    since, only = moment(entry.at), entry.only_unsubscribable
    return {"address": entry.address, "reason": entry.reason, "since": since, "only_unsubscribable": only}


def _as_row(entry: Suppression) -> list[str]:
    scope = "(stops only mail with an unsubscribe link) " * entry.only_unsubscribable
    return [entry.address, local(moment(entry.at)), scope + entry.reason]


def _apply(
    change: Callable[[Store, list[str]], int], addresses: tuple[str, ...], file: BinaryIO | None, encoding: str
) -> tuple[int, int]:
    """Check every address, then change them a page at a time. Returns how many there are, and how many changed."""
    if not addresses and not file:
        raise click.UsageError("give addresses, or --file")
    typed = [parse_address(item) for text in addresses for item in split_addresses(text)]
    found = chain(typed, read_addresses(file, encoding) if file else [])
    wanted = changed = 0
    try:
        with closing(sqlite3.connect("")) as db:  # a temporary file, in which repeats are dropped
            db.execute("CREATE TABLE addresses (email TEXT)")
            db.executemany("INSERT INTO addresses VALUES (?)", ([address.email.lower()] for address in found))
            store, rows = existing_store(), db.execute("SELECT email FROM addresses GROUP BY email")
            while page := [email for (email,) in rows.fetchmany(PAGE)]:
                wanted, changed = wanted + len(page), changed + change(store, page)
    except sqlite3.Error as error:
        raise StoreError(f"can't hold the addresses in a temporary file: {error}. Set TMPDIR") from error
    return wanted, changed
