"""Tables and JSON for the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import msgspec


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def plain(text: object) -> str:
    """One line that is safe to print: stored text must not drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def local(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else ""


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int = 100) -> None:
    def cell(value: object) -> str:
        text = f"{value:,}" if isinstance(value, int) else plain(value)
        return text if len(text) <= widest else text[: widest - 3] + "..."

    rows = list(rows)
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [isinstance(value, int) for value in rows[0]] if rows else [False] * len(header)
    for line in lines:
        cells = [
            text.rjust(w) if right else text.ljust(w) for text, w, right in zip(line, widths, numeric, strict=True)
        ]
        click.echo("  ".join(cells).rstrip())
