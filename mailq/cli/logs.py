"""The command line's log: one line an event, on standard error."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

from mailq.jobs.record import storable

GATHER = 0.005  # seconds for which a busy worker's lines wait for one another

Later = Callable[[float, Callable[[], None]], object]


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.as_json = False
        self.later: dict[int, Later] = {}  # by thread
        self._lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record) if record.exc_info else record.getMessage()
        if self.as_json:
            self._lines.append(_json(record, text))
        else:
            self._lines.append(f"{_stamp(int(record.created))} {record.levelname:<7} {text}\n")
        later = self.later.get(threading.get_ident())
        if not later or record.levelno > logging.INFO:
            self.flush()
        elif len(self._lines) == 1:
            later(GATHER, self.flush)

    def flush(self) -> None:
        assert self.lock
        with self.lock, suppress(OSError, ValueError):  # a full disk or a closed pipe must not stop the mail
            text, self._lines = "".join(self._lines), []
            sys.stderr.write(text)


_handler = _Lines()


def start(quiet: bool, as_json: bool = False) -> None:
    log = logging.getLogger("mailq")
    _handler.as_json = as_json
    log.addHandler(_handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False


@contextmanager
def gathered(later: Later) -> Iterator[None]:
    """Write this thread's routine lines in batches. `later` is its event loop's `call_later`."""
    _handler.later = {threading.get_ident(): later}
    try:
        yield
    finally:
        _handler.later = {}
        _handler.flush()


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def _json(record: logging.LogRecord, text: str) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    line = {"time": moment, "level": record.levelname.lower(), "message": storable(text, len(text))}
    return msgspec.json.encode(line | getattr(record, "job", {})).decode() + "\n"
