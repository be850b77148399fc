"""What the workbook library does not tell: how far each sheet reaches, its number formats and its broken formulas."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from mailq.errors import InvalidMail
from mailq.merge.number_formats import STANDARD

MAX_UNPACKED = 500 << 20
MAX_CELLS = 20_000_000

_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\ r="([A-Z]{1,3})(\d{1,9})"
    (?=(?:[^<>]*?\ s="(\d+)")?) (?:[^<>]*?\ t="(\w+)")? [^<>]*(?<!/)>  # its style and type
    (?:<(?:\w+:)?(f)\b[^<]*+(?:</(?:\w+:)?f>\s*)?+(?!<(?:\w+:)?v>[^<]))?  # a formula with no result""",
    re.VERBOSE,
)
_LONGEST_CELL = 1 << 16


class Formats:
    """For each column, the rows at which its format changes."""

    def __init__(self) -> None:
        self._changes: dict[int, tuple[list[int], list[str]]] = {}
        self.broken: set[tuple[int, int]] = set()  # the library reads these cells as empty

    def note(self, row: int, column: int, code: str) -> None:
        rows, codes = self._changes.setdefault(column, ([0], [""]))
        if codes[-1] != code:
            rows.append(row)
            codes.append(code)

    def at(self, row: int, column: int) -> str:
        rows, codes = self._changes.get(column, ([0], [""]))
        return codes[bisect(rows, row) - 1]


def survey(path: Path) -> dict[str, Formats]:
    """By sheet. A sheet is read as the rectangle round its cells, so one stray cell could fill the memory."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InvalidMail(f"it unpacks to over {MAX_UNPACKED >> 20} MB; save it as CSV")
        styles = _xml(archive, "xl/styles.xml")
        own = {one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/*")}
        numbers = [one.get("numFmtId", "") for one in styles.iterfind("{*}cellXfs/*")]
        codes = {b"%d" % style: own.get(number, STANDARD.get(number, "")) for style, number in enumerate(numbers)}
        targets = {one.get("Id"): one.get("Target", "") for one in _xml(archive, "xl/_rels/workbook.xml.rels")}
        found = {}
        for sheet in _xml(archive, "xl/workbook.xml").iterfind("{*}sheets/*"):
            target = targets[next((value for name, value in sheet.items() if name.endswith("}id")), None)]
            member = target[1:] if target.startswith("/") else f"xl/{target}"
            found[sheet.get("name", "")] = _formats(_filled_cells(archive, member), codes)
        return found


def _formats(cells: Iterator[tuple[bytes, ...]], codes: dict[bytes, str]) -> Formats:
    formats, rows, columns = Formats(), 0, 0
    for letters, digits, style, kind, no_result in cells:
        row, column = int(digits), _column(letters)
        rows, columns = max(rows, row), max(columns, column + 1)
        if rows * columns > MAX_CELLS:
            raise InvalidMail(f"a sheet reaches to {letters.decode()}{row}; delete stray cells, or save it as CSV")
        formats.note(row, column, codes.get(style, ""))
        if kind == b"e" or (no_result and kind != b"str"):
            formats.broken.add((row, column))
    return formats


def _filled_cells(archive: ZipFile, member: str) -> Iterator[tuple[bytes, ...]]:
    with archive.open(member) as file:
        rest = b""
        while block := file.read(1 << 20):
            whole, _, rest = (rest[-_LONGEST_CELL:] + block).rpartition(b"c>")  # to the end of the last whole cell
            yield from _FILLED_CELL.findall(whole)


@cache
def _column(letters: bytes) -> int:
    return sum(int((row_mail - 64) * 26**place) for place, row_mail in enumerate(letters[::-1])) - 1


def _xml(archive: ZipFile, member: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(member) if member in archive.namelist() else b"<none/>")
