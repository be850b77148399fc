from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from mailq.cli.base import AppCommand, warn_if_no_worker
from mailq.cli.commands._templates import FILE, template_named
from mailq.cli.output import plain, unescaped
from mailq.errors import InvalidMail
from mailq.merge.grid import Row
from mailq.merge.row_mail import RowMail
from mailq.merge.run import BadRows, Merge, preview_lines
from mailq.merge.table import Table
from mailq.words import counted


@click.command(cls=AppCommand)
@click.argument("file", type=FILE)
@click.option("--template", required=True, metavar="NAME", help="A template's name, or its file.")
@click.option("--subject", multiple=True, help="Default: the template's subject block.")
@click.option("--from", "from_", multiple=True, metavar="ADDRESS", help="Default: MAIL_FROM_ADDRESS.")
@click.option("--cc", multiple=True, metavar="ADDRESSES")
@click.option("--bcc", multiple=True, metavar="ADDRESSES")
@click.option("--reply-to", multiple=True, metavar="ADDRESSES")
@click.option("--locale", multiple=True, metavar="LOCALE", help="Prefer this translation of the template.")
@click.option("--unsubscribe", multiple=True, metavar="URL", help="Offer one-click unsubscribe.")
@click.option("--attach", multiple=True, metavar="PATH", help="Such as 'pdf/{{ invoice_no }}.pdf'.")
@click.option("--data", type=FILE, help="A JSON file of variables for every row.")
@click.option("--to-column", metavar="NAME", help="The column with the addresses. Default: the one named like Email.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet. Default: the one with addresses.")
@click.option("--encoding", default="UTF-8", show_default=True, metavar="NAME", help="Of a text file.")
@click.option("--queue", metavar="NAME")
@click.option("--priority", type=int, help="Default: -1, so that other mail overtakes these.")
@click.option("--batch", metavar="NAME", help="Each address gets its mail once in this batch, whatever changes.")
@click.option("--skip-invalid", is_flag=True, help="Go on without the bad rows.")
@click.option("--again", is_flag=True, help="Queue every mail, whatever earlier runs queued.")
@click.option("--dry-run", is_flag=True, help="Name the bad and repeated rows, and show the first mail.")
def merge(
    file: Path,
    template: str,
    attach: tuple[str, ...],
    data: Path | None,
    to_column: str | None,
    sheet: str | None,
    encoding: str,
    queue: str | None,
    priority: int | None,
    batch: str | None,
    skip_invalid: bool,
    again: bool,
    dry_run: bool,
    **texts: tuple[str, ...],
) -> None:
    """Queue one mail for each row of a CSV, JSON Lines or xlsx file.

    Columns are the variables ("First Name" is {{ first_name }}) of the template and of the options from --subject
    to --attach. Nothing is queued if a row is bad, and a second run queues only what is new.
    """
    steps = [("--" + name.strip("_").replace("_", "-"), text) for name, given in texts.items() for text in given]
    row_mail = RowMail(template_named(template), steps, attach, data)
    run = Merge(row_mail, skip_invalid, batch=batch)
    rows = _with_progress(Table(file, to_column, sheet, encoding))
    try:
        run.queue(rows, queue, priority, again, dry_run)
    except BadRows:
        advice = " Correct them, or pass --skip-invalid" if run.good else ""
        raise InvalidMail(
            f"nothing was queued: {counted(run.bad, 'bad row')} of {run.bad + run.good:,}.{advice}"
        ) from None
    finally:
        for remark in run.remarks():
            click.echo(plain(remark), err=True)
    if not run.first:
        raise InvalidMail(f"{file} has no rows, so nothing was queued")
    counts = Counter(run.plan.verdicts)
    new, updated = counts["new"] + counts["requeued"], counts["updated"]
    rest = f" {'Would update' if dry_run else 'Updated'} {counted(updated, 'waiting mail')}." if updated else ""
    rest += f" Left out {counted(repeats, 'repeat')}." if (repeats := run.good - new - updated) else ""
    rest += f" Skipped {counted(run.bad, 'bad row')}." if run.bad else ""
    if dry_run:
        click.echo("\n".join(map(plain, preview_lines(run.first))))
        click.echo(f"Dry run: {counted(new, 'mail')} ready, nothing queued.{rest}")
    else:
        click.echo(f"Queued {counted(new, 'mail')}.{rest}")
    if run.batch:
        click.echo(f"Batch {run.batch}: {run.batch_summary()}.", err=not batch)
    if (new or updated) and not dry_run:
        warn_if_no_worker()


def _with_progress(table: Table) -> Iterator[Row]:
    if not (sys.stderr.isatty() and table.path.is_file()):  # a pipe can't be read twice
        yield from table
        return
    total = sum(1 for _ in table)
    bar: Iterable[Row]
    with click.progressbar(
        table, total, "Writing", show_pos=True, file=unescaped(sys.stderr), update_min_steps=total // 1000 + 1
    ) as bar:
        yield from bar
