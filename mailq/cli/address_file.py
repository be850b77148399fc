"""A file of addresses: one a line, or a column of a table."""

from __future__ import annotations

import csv
import io
import re
from typing import BinaryIO

from mailq.errors import InvalidMail
from mailq.message.address import Address, parse_address, split_addresses

_QUOTED = re.compile(r'^"([^"]*)"$')  # a table of one column, as some programs save it


def read_addresses(file: BinaryIO) -> list[Address]:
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
