from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import click

from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import plain, print_json
from mailq.deliverability.bounces.apply import BounceResult, act_on
from mailq.deliverability.bounces.reports import MAX_BYTES, read_report
from mailq.errors import InvalidMail, MailqError
from mailq.jobs.store import Store

EX_TEMPFAIL = 75  # tells a mail server to keep the report and pipe it again later

_MBOX_LINE = re.compile(rb"From \S+ +[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]?\d \d\d:\d\d")


class _Piped(Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MailqError as error:
            if ctx.params["paths"]:
                raise
            click.echo(f"mailq: {error}", err=True)
            ctx.exit(EX_TEMPFAIL)


@click.command(cls=_Piped)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@json_option
def bounce(paths: tuple[Path, ...], as_json: bool) -> None:
    """Read bounces and complaints from stdin, files, an mbox or a Maildir. The files are left as they are."""
    if not paths and sys.stdin.isatty():
        raise click.UsageError("give files or a Maildir, or pipe a report in")
    store, rows, failed = existing_store(), [], False
    for path in (file for given in paths or [Path("-")] for file in _files(given)):
        try:
            with click.open_file(path, "rb") as file:
                findings = [finding for data in _mails(file) for finding in _findings(store, data)]  # type: ignore[arg-type]
        except OSError as error:
            findings, failed = [BounceResult(f"can't be read: {error.strerror}", "nothing done")], True
        source = "stdin" if str(path) == "-" else plain(path)
        for finding in findings:
            if as_json:
                rows.append({"source": source, **finding._asdict()})
            else:
                click.echo(plain(f"{source}: {finding.read} -> {finding.result}"))
    if as_json:
        print_json(rows)
    if failed:
        raise SystemExit(1)


def _findings(store: Store, data: bytes) -> list[BounceResult]:
    try:
        return act_on(store, read_report(data))
    except InvalidMail as error:
        return [BounceResult("unreadable", f"nothing done: {error}")]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folders = [path / name for name in ("new", "cur") if (path / name).is_dir()] or [path]
    return sorted(file for folder in folders for file in folder.glob("[!.]*") if file.is_file())


def _mails(file: BinaryIO) -> Iterator[bytes]:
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
