"""A text file's lines, in bounded memory."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mailq.errors import InvalidMail

MAX_LINE = 1 << 20


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open("rb") as file:
        yield from decode_lines(file, encoding, MAX_LINE)


def decode_lines(binary: BinaryIO, encoding: str, longest: int, allow_nul: bool = False) -> Iterator[str]:
    unreadable = InvalidMail(
        f"it is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding: --encoding cp1252 for Excel's"
        " plain CSV in western Europe and America, --encoding utf-16 for its 'Unicode Text'"
    )
    try:
        with io.TextIOWrapper(binary, encoding) as file:
            while line := file.readline(longest + 1):
                if "\0" in line and not allow_nul:
                    raise unreadable
                if len(line) > longest:
                    raise InvalidMail(f"it has a line of over {longest >> 20} MB; give each row a line of its own")
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise unreadable from None
    except LookupError:
        raise InvalidMail(f"--encoding: {encoding!r} is not an encoding; try cp1252 or utf-16") from None
