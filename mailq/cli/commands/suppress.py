from __future__ import annotations

import csv
import io
import re
from typing import BinaryIO

import click

from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, plain, print_json, print_table
from mailq.errors import InvalidMail
from mailq.message.address import Address, parse_address, split_addresses
from mailq.suppressions import Suppressions

_QUOTED = re.compile(r'^"([^"]*)"$')  # a table of one column, as some programs save it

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
    return list({address.email.lower(): address for address in found + (_read(file) if file else [])}.values())


def _read(file: BinaryIO) -> list[Address]:
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidMail("--file is not UTF-8 text; save it as UTF-8") from None
    lines = list(io.StringIO(text, newline=None))
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "@")
    if "@" in first:
        cells = [(n, _QUOTED.sub(r"\1", line.strip().strip(",;"))) for n, line in enumerate(lines, 1)]
    else:
        cells = _column(lines, lines.index(first))
    found: list[Address] = []
    for number, cell in cells:
        try:
            found += map(parse_address, [] if cell.startswith("#") else split_addresses(cell))
        except InvalidMail as error:
            advice = " If it is a table, head its column of addresses 'email'." * ("," in cell)
            raise InvalidMail(f"--file, line {number}: {error}{advice} Nothing was changed.") from None
    return found


def _column(lines: list[str], heading: int) -> list[tuple[int, str]]:
    """Only that column: a provider's export may also quote the sender's address."""
    reader = csv.reader(lines[heading:], delimiter=max(",;\t", key=lines[heading].count))
    try:
        names = ["".join(filter(str.isalpha, name.lower())) for name in next(reader)]
        wanted = [names.index(name) for name in ("email", "emailaddress", "address", "recipient") if name in names]
        if not wanted:
            raise InvalidMail(f"--file, line {heading + 1}: it is no address, nor a heading with a column 'email'")
        return [(heading + reader.line_num, "".join(row[wanted[0] : wanted[0] + 1])) for row in reader]
    except csv.Error as error:
        raise InvalidMail(f"--file, line {heading + reader.line_num}: {error}") from None
