"""The command line's log: one line an event, on standard error."""

from __future__ import annotations

import logging
import sys
import time
from functools import lru_cache


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record) if record.exc_info else record.getMessage()
            sys.stderr.write(f"{_stamp(int(record.created))} {record.levelname:<7} {text}\n")
        except (OSError, ValueError):  # a full disk or a closed pipe must not stop the mail
            pass


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def start(quiet: bool) -> None:
    log = logging.getLogger("mailq")
    log.handlers = [other for other in log.handlers if not isinstance(other, _Lines)] + [_Lines()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
