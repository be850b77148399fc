from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from mailq.admin.bounces import mail_files, process_reports, unread_file
from mailq.cli.base import AppCommand, json_option
from mailq.cli.output import plain, print_json
from mailq.errors import MailqError
from mailq.runtime.app import current

EX_TEMPFAIL = 75  # tells a mail server to keep the report and pipe it again later


class _BounceCommand(AppCommand):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MailqError as error:
            if ctx.params["paths"]:
                raise
            click.echo(f"mailq: {error}", err=True)
            ctx.exit(EX_TEMPFAIL)


@click.command(cls=_BounceCommand)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@json_option
def bounce(paths: tuple[Path, ...], as_json: bool) -> None:
    """Read bounces and complaints from stdin, files, an mbox or a Maildir.

    Each is recorded on the mail that it is about. A complaint suppresses its address, and so does a bounce that shows
    the mailbox does not exist. The files are left as they are, and reading one again changes nothing.
    """
    if not paths and sys.stdin.isatty():
        raise click.UsageError("give files or a Maildir, or pipe a report in")
    store, rows, failed = current().store, [], False
    for path in (file for given in paths or [Path("-")] for file in mail_files(given)):
        try:
            with click.open_file(path, "rb") as file:
                results = process_reports(store, file)
        except OSError as error:
            results, failed = [unread_file(error)], True
        source = "stdin" if str(path) == "-" else plain(path)
        for one in results:
            if as_json:
                rows.append({"source": source, **one._asdict()})
            else:
                click.echo(plain(f"{source}: {one.read} -> {one.result}"))
    if as_json:
        print_json(rows)
    if failed:
        raise SystemExit(1)
