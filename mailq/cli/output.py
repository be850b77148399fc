"""Tables and JSON for the terminal."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from datetime import datetime
from itertools import islice
from typing import Any, TextIO, cast

import click
import msgspec

from mailq.strings import without_controls

PAGE = 1000  # rows held at a time

# Control characters but the tab and line ends, what changes the direction of text, and what can't be encoded.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff](?<!\r(?=\n))"
)


def escaped(text: str) -> str:
    """With what could drive a terminal written as JSON writes it, so that JSON keeps its value."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class _Escaping:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(escaped(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _escaping(stream: TextIO) -> TextIO:
    if getattr(stream, "encoding", None) == "ascii" and hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding="utf-8")  # or click would write UTF-8 to its buffer, past the escaping
    return stream and cast(TextIO, _Escaping(stream))


def unescaped(stream: TextIO) -> TextIO:
    """For what is meant to drive the terminal, such as a progress bar."""
    return stream.stream if isinstance(stream, _Escaping) else stream


@contextmanager
def escaping(on: bool = True) -> Iterator[None]:
    """Escape all that is printed, so that no command can forget to."""
    out, err = (_escaping(one) if on else one for one in map(unescaped, (sys.stdout, sys.stderr)))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def print_json(value: object) -> None:
    click.echo(_json(value))


def print_json_list(items: Iterable[object]) -> None:
    """As `print_json`, for a list that may not fit in memory."""
    rest, opening = iter(items), "["
    while page := list(islice(rest, PAGE)):
        click.echo(opening + _json(page)[1:-2], nl=False)
        opening = ","
    click.echo("[]" if opening == "[" else "\n]")


def _json(value: object) -> str:
    return escaped(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def plain(text: object) -> str:
    """One line that is safe to print: stored text must not drive the terminal."""
    return without_controls(str(text))


def local(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else ""


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], widest: int = 100) -> None:
    """The first page of rows sets the widths."""

    def cell(value: object) -> str:
        text = f"{value:,}" if isinstance(value, int) else plain(value)
        return text if len(text) <= widest else text[: widest - 3] + "..."

    rest = iter(rows)
    top = list(islice(rest, PAGE))
    lines = [list(header), *([*map(cell, row)] for row in top)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [isinstance(value, int) for value in top[0]] if top else [False] * len(header)

    def aligned(line: list[str]) -> str:
        cells = zip(line, widths, numeric, strict=True)
        return "  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in cells).rstrip()

    while lines:
        click.echo("\n".join(map(aligned, lines)))
        lines = [[*map(cell, row)] for row in islice(rest, PAGE)]
