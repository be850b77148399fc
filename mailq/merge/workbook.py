"""Excel workbooks. Cells become the text that a CSV export would hold, less their number formats."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mailq.errors import ConfigError, InvalidMail
from mailq.merge.columns import HEADER_WITHIN, find_header
from mailq.merge.grid import Cells, Row, read_grid, trimmed

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_UNPACKED = 500 << 20
MAX_CELLS = 20_000_000

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


def read_workbook(path: Path, to_column: str | None, sheet: str | None) -> Iterator[Row]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError:
        raise ConfigError("a workbook needs the xlsx extra: pip install '.[xlsx]'. Or save it as CSV") from None
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            if sheet is None:
                names = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
            elif not (names := [name for name in book.sheet_names if name.lower() == sheet.lower()]):
                raise InvalidMail(f"--sheet: there is no {sheet!r} among {', '.join(map(repr, book.sheet_names))}")
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InvalidMail(f"it is not a readable workbook ({error}); save it as .xlsx, without a password") from None
    tops = [(one, [trimmed(cells) for _, cells in islice(_cells(one), HEADER_WITHIN)]) for one in sheets]
    lists = [one for one, top in tops if find_header(top, to_column)]
    if len(lists) > 1:
        raise InvalidMail(
            f"the sheets {', '.join(repr(one.name) for one in lists)} hold addresses; choose with --sheet"
        )
    return read_grid(_cells((lists or sheets)[0]) if sheets else iter(()), to_column)


def _check_size(path: Path) -> None:
    """A sheet is read whole, as the rectangle round its cells, so one stray cell far away can fill the memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InvalidMail(f"it unpacks to over {MAX_UNPACKED >> 20} MB; save it as CSV")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            columns, rows, tail = {b"A"}, 0, b""
            with archive.open(name) as file:
                while block := file.read(1 << 20):
                    if found := _FILLED_CELL.findall(tail + block):
                        letters, numbers = zip(*found, strict=True)
                        columns, rows = columns.union(letters), max(rows, *map(int, numbers))
                    tail = block[-200:]
            last = max(columns, key=lambda letters: (len(letters), letters))
            if rows * sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1])) > MAX_CELLS:
                raise InvalidMail(f"a sheet reaches to {last.decode()}{rows}; delete stray cells, or save it as CSV")


def _cells(sheet: CalamineSheet) -> Iterator[Cells]:
    if sheet.start is not None:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [*map(_text, cells)]


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel's own precision; 1042.0 is 1042
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
    return str(cell)
