"""Bounces and complaints from files: single mails, an mbox or a Maildir."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from mailq.deliverability.bounces.apply import BounceResult, act_on
from mailq.deliverability.bounces.reports import MAX_BYTES, read_report
from mailq.errors import InvalidMail
from mailq.jobs.store import Store

_MBOX_LINE = re.compile(rb"From \S+ +[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]?\d \d\d:\d\d")


def process_reports(store: Store, file: IO[bytes]) -> list[BounceResult]:
    """Act on each report in the file."""
    return [result for data in _mails(file) for result in _process(store, data)]


def unread_file(error: OSError) -> BounceResult:
    return BounceResult(f"can't be read: {error.strerror}", "nothing done")


def _process(store: Store, data: bytes) -> list[BounceResult]:
    try:
        return act_on(store, read_report(data))
    except InvalidMail as error:
        return [BounceResult("unreadable", f"nothing done: {error}")]


def mail_files(path: Path) -> list[Path]:
    """The files of a Maildir or another folder, or else the path itself."""
    if not path.is_dir():
        return [path]
    folders = [path / name for name in ("new", "cur") if (path / name).is_dir()] or [path]
    return sorted(file for folder in folders for file in folder.glob("[!.]*") if file.is_file())


def _mails(file: IO[bytes]) -> Iterator[bytes]:
    """The beginning of each mail. It reads to the end, or a mail server would see a broken pipe."""
    mail, mbox, after_blank = bytearray(), None, False
    while line := file.readline(MAX_BYTES):
        mbox = line.startswith(b"From ") if mbox is None else mbox
        if mbox and after_blank and _MBOX_LINE.match(line):
            yield bytes(mail)
            mail.clear()
        if len(mail) < MAX_BYTES:
            mail += line
        after_blank = not line.strip()
    yield bytes(mail)
