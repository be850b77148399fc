"""From rows of cells, as in CSV and workbooks, to rows of variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from jinja2 import StrictUndefined

from mailq.merge.columns import HEADER_WITHIN, address_column, find_header, no_address_column, variable, variables

Cells = tuple[int, Sequence[str]]  # with the row's number as its editor shows it

BROKEN = "#ERROR!"
_ERRORS = frozenset([BROKEN, "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"])
_PADDING = " \t\r\n\u00a0\u200b\u202f\u3000\ufeff"


class Row(NamedTuple):
    number: int
    to: str = ""
    values: dict[str, Any] = {}
    fault: str | None = None  # why it can't be read


class Unformatted(str):
    """A cell whose number format can't be followed. Its text is that format."""


def trimmed(cells: Sequence[str]) -> list[str]:
    return [cell if isinstance(cell, Unformatted) else cell.strip(_PADDING) for cell in cells]


def read_grid(grid: Iterator[Cells], to_column: str | None) -> Iterator[Row]:
    grid = ((number, trimmed(cells)) for number, cells in grid)
    top = list(islice(grid, HEADER_WITHIN))
    header = find_header((cells for _, cells in top), to_column)
    if not header:
        raise no_address_column(max((cells for _, cells in top), key=_filled, default=[]), to_column)
    titles = header.titles
    address = address_column(titles, to_column)
    columns = {"email": address, **variables(titles)}.items()
    width = max(index for index, title in enumerate(titles) if title) + 1
    for number, cells in chain(top[header.position + 1 :], grid):
        if not any(cells):
            continue
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        if "@" not in cells[address] and [*map(variable, cells[:width])] == [*map(variable, titles[:width])]:
            continue  # the header again, where two exports were joined
        if any(cells[width:]):
            yield Row(number, fault="it has more cells than the header; name the column, or quote the cell that splits")
        else:
            values = {name: _value(cells[at], titles[at]) for name, at in columns}
            yield Row(number, cells[address], values)


def _value(cell: str, title: str) -> str | StrictUndefined:
    """A cell that can't be read makes its row bad only if the mail uses it."""
    if isinstance(cell, Unformatted):
        return StrictUndefined(
            f"mailq can't follow the number format {cell:.60} under {title!r}; choose another, or save the sheet as CSV"
        )
    if cell in _ERRORS:
        return StrictUndefined(
            f"the formula under {title!r} gave an error or was never calculated; mend it and save again"
        )
    return cell


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))
