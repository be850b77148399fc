"""The command line's log: one line an event, on standard error."""

from __future__ import annotations

import logging
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

from mailq.cli.output import plain


class _Handler(logging.Handler):
    """A worker's routine lines wait a few milliseconds for one another, since a write costs more than a small job."""

    def __init__(self) -> None:
        super().__init__()
        self.as_json = False
        self._lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record) if record.exc_info else record.getMessage()
        if not text.isprintable():
            text = "\n".join(map(plain, text.splitlines() if record.exc_info else [text]))
        if self.as_json:
            moment = datetime.fromtimestamp(record.created, UTC)
            fields = {"time": moment, "level": record.levelname.lower(), "message": text}
            line = msgspec.json.encode(fields | getattr(record, "job", {})).decode()
        else:
            line = f"{_timestamp(int(record.created))} {record.levelname:<7} {text}"
        self._lines.append(line + "\n")
        if record.levelno > logging.INFO or not hasattr(record, "job"):
            self.flush()
        elif len(self._lines) == 1:  # a job's line comes from the worker's loop
            import asyncio

            asyncio.get_running_loop().call_later(0.005, self.flush)

    def flush(self) -> None:
        assert self.lock
        with self.lock, suppress(OSError, ValueError):  # a full disk or a closed pipe must not stop the mail
            text, self._lines = "".join(self._lines), []
            sys.stderr.write(text)


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


_handler = _Handler()


def start(quiet: bool, as_json: bool = False) -> None:
    log = logging.getLogger("mailq")
    _handler.as_json = as_json
    log.addHandler(_handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
