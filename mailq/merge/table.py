"""A file of rows, with the reader that its format needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mailq.errors import InvalidMail
from mailq.merge.csv_file import read_csv
from mailq.merge.grid import Row
from mailq.merge.json_lines import read_json_lines
from mailq.merge.workbook import read_workbook


@dataclass(frozen=True)
class Table:
    path: Path
    to_column: str | None = None
    sheet: str | None = None
    encoding: str = "UTF-8"

    def __iter__(self) -> Iterator[Row]:
        """Raises if the file as a whole can't be read. One bad row comes with its `fault`."""
        kind = self.path.suffix.lower()
        try:
            if kind in (".xlsx", ".xlsm"):
                yield from read_workbook(self.path, self.to_column, self.sheet)
            elif kind in (".jsonl", ".ndjson", ".json"):
                yield from read_json_lines(self.path, self.to_column, self.encoding)
            elif kind in (".xls", ".xlsb", ".ods", ".numbers"):
                raise InvalidMail("this kind of workbook is not read; save it as .xlsx or CSV")
            else:
                yield from read_csv(self.path, self.to_column, self.encoding)
        except InvalidMail as error:
            raise InvalidMail(f"{self.path}: {error}") from None
        except OSError as error:
            raise InvalidMail(f"can't read {self.path}: {error.strerror}") from None
