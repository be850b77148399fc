"""JSON Lines: an object on each line. Values keep their types, so a row may hold lists."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from mailq.errors import InvalidMail
from mailq.merge.columns import address_column, variables
from mailq.merge.grid import Row
from mailq.merge.lines import read_lines

# A fraction stays as it was written: 12.50 is a price.
_decoder = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)


def read_json_lines(path: Path, to_column: str | None, encoding: str) -> Iterator[Row]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (line := line.strip()):
            continue
        if number == 1 and line.startswith("["):
            raise InvalidMail("it is a JSON array; give one object on each line, as `jq -c '.[]'` writes them")
        try:
            yield _row(number, _decoder.decode(line), to_column)
        except InvalidMail as error:
            yield Row(number, fault=str(error))
        except (msgspec.DecodeError, RecursionError) as error:
            yield Row(number, fault=f"it is not a JSON object on one line: {error}")


def _row(number: int, fields: dict[str, Any], to_column: str | None) -> Row:
    address, columns = _layout(tuple(fields), to_column)
    cells = [*map(_cell, fields.values())]
    to = cells[address]
    to = ", ".join(map(str, to)) if isinstance(to, list) else str(to)
    return Row(number, to.strip(), {name: cells[index] for name, index in columns.items()})


def _cell(value: object) -> object:
    """As in a table: text has no space round it, and null is an empty cell."""
    return value.strip() if isinstance(value, str) else "" if value is None else value


@lru_cache(maxsize=64)
def _layout(keys: tuple[str, ...], to_column: str | None) -> tuple[int, dict[str, int]]:
    address = address_column(keys, to_column)
    return address, {"email": address, **variables(keys)}
