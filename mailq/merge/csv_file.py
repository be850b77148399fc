"""CSV as spreadsheets save it."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from mailq.errors import InvalidMail
from mailq.merge.columns import HEADER_WITHIN, find_header
from mailq.merge.grid import Cells, Row, read_grid, trimmed
from mailq.merge.lines import read_lines

_SEPARATORS = ",;\t|"


def read_csv(path: Path, to_column: str | None, encoding: str) -> Iterator[Row]:
    return read_grid(csv_cells(read_lines(path, encoding), to_column), to_column)


def csv_cells(lines: Iterator[str], to_column: str | None, strict: bool = True) -> Iterator[Cells]:
    """Unless `strict`, text may follow a closing quote."""
    top = list(islice(lines, HEADER_WITHIN))
    separator = max(_SEPARATORS, key=lambda separator: _fitness(top, separator, to_column))
    return _cells(chain(top, lines), separator, strict)


def _fitness(top: list[str], separator: str, to_column: str | None) -> tuple[int, int]:
    """The separator is the one that gives the widest header. csv.Sniffer is misled by titles and decimal commas."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(map(trimmed, csv.reader(top, delimiter=separator, skipinitialspace=True)))
    header = find_header(rows, to_column)
    return (1 + header.has_addresses, len(header.titles)) if header else (0, max(map(len, rows), default=0))


def _cells(lines: Iterable[str], separator: str, strict: bool) -> Iterator[Cells]:
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for cells in reader:
            if ended and "@" in cells[-1].partition("\n")[2]:  # a quote that is never closed took the rows below it
                raise csv.Error("unexpected end of data")
            yield (number := number + 1), cells
    except csv.Error as error:
        advice = 'a cell that opens with " must end with one, and a " inside it is written ""'
        raise InvalidMail(f"row {number + 1} is not valid CSV ({error}): {advice}") from None
