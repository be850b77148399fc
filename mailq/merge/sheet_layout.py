"""A scan of a workbook for what its library does not tell: memory needed, number formats and broken formulas."""

from __future__ import annotations

import re
from array import array
from bisect import bisect
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from mailq.errors import InvalidMail
from mailq.merge.number_formats import STANDARD

# The library reads every sheet as the rectangle round its cells, and gives each cell its own copy of a shared string.
MAX_CELLS = 20_000_000
MAX_TEXT = 250 << 20
MAX_UNPACKED = 500 << 20
MAX_PART = 32 << 20  # for those that are parsed whole, such as the styles

_REFERENCE = re.compile(r"([A-Za-z]{1,3})([0-9]{1,9})")


class Formats:
    """A sheet's number formats: for each column, the rows at which its format changes."""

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
    """By sheet. Raises for a workbook that would fill the memory."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise InvalidMail(f"it unpacks to over {MAX_UNPACKED >> 20} MB; save it as CSV")
        parts = _Parts(archive)
        styles = parts.tree("xl/styles.xml")
        own = {one.get("numFmtId", ""): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/*")}
        numbers = [one.get("numFmtId", "0") for one in styles.iterfind("{*}cellXfs/*")]
        known = STANDARD | own
        codes = {str(style): known.get(number, f"[built-in {number}]") for style, number in enumerate(numbers)}
        targets, strings = {}, "xl/sharedStrings.xml"
        for one in parts.tree("xl/_rels/workbook.xml.rels"):
            target = one.get("Target", "")
            targets[one.get("Id")] = target[1:] if target.startswith("/") else f"xl/{target}"
            if one.get("Type", "").endswith("/sharedStrings") and not parts.has(strings):
                strings = targets[one.get("Id")]
        sheets, found = _Sheets(codes, _string_sizes(parts, strings)), {}
        for sheet in parts.tree("xl/workbook.xml").iterfind("{*}sheets/*"):
            member = targets[next((value for name, value in sheet.items() if name.endswith("}id")), None)]
            found[sheet.get("name", "")] = sheets.read(parts, member)
        if not found:
            raise KeyError("it has no sheets")
        return found


class _Parts:
    """The files in the archive, whose names have no letter case."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {member.filename.lower().replace("\\", "/"): member for member in archive.infolist()}
        if len(self._members) < len(archive.infolist()):  # the library might read the other one
            raise KeyError("two of its parts have one name")

    def has(self, name: str) -> bool:
        return name.lower() in self._members

    def tree(self, name: str) -> ElementTree.Element:
        member = self._members.get(name.lower())
        if member and member.file_size > MAX_PART:
            raise InvalidMail(f"its part {name} is over {MAX_PART >> 20} MB; save it as CSV")
        return ElementTree.fromstring(self._archive.read(member) if member else b"<none/>")

    def stream(
        self,
        name: str,
        start: Callable[[str, dict[str, str]], None],
        text: Callable[[str], None],
        end: Callable[[str], None] | None = None,
    ) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler, parser.EndElementHandler = start, text, end
        with self._archive.open(self._members[name.lower()]) as file:
            while block := file.read(1 << 20):
                parser.Parse(block)
        parser.Parse(b"", True)


def _string_sizes(parts: _Parts, member: str) -> array[int]:
    """Of each shared string, in bytes."""
    sizes = array("Q")

    def start(name: str, attributes: dict[str, str]) -> None:
        if _local(name) == "si":
            sizes.append(0)
        if max(len(sizes), int(attributes.get("uniqueCount") or 0)) > MAX_CELLS:
            raise InvalidMail(f"it has over {MAX_CELLS:,} texts; save it as CSV")

    def text(data: str) -> None:
        if sizes:
            sizes[-1] += len(data.encode())

    if parts.has(member):
        parts.stream(member, start, text)
    return sizes


class _Sheets:
    """A parser that walks the cells of each sheet, and adds up what all of them would take."""

    def __init__(self, codes: dict[str, str], string_sizes: array[int]) -> None:
        self._codes, self._string_sizes = codes, string_sizes
        self._cells = self._text = 0

    def read(self, parts: _Parts, member: str) -> Formats:
        self._formats = Formats()
        self._row = self._rows = self._columns = 0
        self._open({})
        self._column = -1
        parts.stream(member, self._start, self._characters, self._end)
        self._cells += self._rows * self._columns
        return self._formats

    def _open(self, cell: dict[str, str]) -> None:
        self._cell, self._value, self._inside = cell, "", ""
        self._filled = self._formula = False

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = _local(name)
        if name == "c":
            self._open(attributes)
            if "r" not in attributes:  # it follows the one before
                self._column += 1
            elif reference := _REFERENCE.fullmatch(attributes["r"]):
                self._row, self._column = int(reference[2]), _column(reference[1])
            else:
                raise ValueError(f"{attributes['r']!r:.40} is not a cell")
        elif name == "row":
            self._row, self._column = int(attributes.get("r") or self._row + 1), -1
        else:
            self._inside, self._filled, self._formula = name, True, self._formula or name == "f"
            if name == "v":
                self._value = ""

    def _characters(self, data: str) -> None:
        if self._inside == "v":
            self._value += data
        if self._inside in ("v", "t"):
            self._text += len(data)

    def _end(self, name: str) -> None:
        self._inside = ""
        if not self._filled or _local(name) != "c":
            return
        row, column, kind, value = self._row, self._column, self._cell.get("t"), self._value.strip()
        if row > self._rows or column >= self._columns:
            self._rows, self._columns = max(self._rows, row), max(self._columns, column + 1)
            if self._cells + self._rows * self._columns > MAX_CELLS:
                place = self._cell.get("r", f"row {row}")
                raise InvalidMail(f"a sheet reaches to {place}; delete stray cells, or save it as CSV")
        if kind == "s" and self._string_sizes:
            index = int(value) if value else 0
            self._text += self._string_sizes[index] if 0 <= index < len(self._string_sizes) else self._string_sizes[0]
        if self._text > MAX_TEXT:
            raise InvalidMail(
                f"its cells hold over {MAX_TEXT >> 20} MB of text; move a text that many rows repeat into the"
                " template, or save it as CSV"
            )
        self._formats.note(row, column, self._codes.get(self._cell.get("s", ""), ""))
        if kind == "e" or (self._formula and not value and kind != "str"):
            self._formats.broken.add((row, column))


@lru_cache(maxsize=256)
def _local(name: str) -> str:
    return name.rpartition(":")[2]


@lru_cache(maxsize=20_000)
def _column(letters: str) -> int:
    return sum(int((ord(letter) - 64) * 26**place) for place, letter in enumerate(letters.upper()[::-1])) - 1
