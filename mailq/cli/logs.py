"""The command line's log: one line an event, on standard error."""

from __future__ import annotations

import logging
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from mailq.cli.output import plain


class _Handler(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record) if record.exc_info else record.getMessage()
        if not text.isprintable():
            text = "\n".join(map(plain, text.splitlines() if record.exc_info else [text]))
        if self.as_json:
            moment = datetime.fromtimestamp(record.created, UTC)
            fields = {"time": moment, "level": record.levelname.lower(), "message": text}
            line = msgspec.json.encode(fields | getattr(record, "job", {})).decode()
        else:
            line = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(record.created))} {record.levelname:<7} {text}"
        with suppress(OSError, ValueError):  # a full disk or a closed pipe must not stop the mail
            sys.stderr.write(line + "\n")


_handler = _Handler()


def start(quiet: bool, as_json: bool = False) -> None:
    log = logging.getLogger("mailq")
    _handler.as_json = as_json
    log.addHandler(_handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
