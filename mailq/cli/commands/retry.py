from __future__ import annotations

from typing import Any

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.output import plain
from mailq.cli.selection import explain_missed, filter_options, ids_argument, select
from mailq.delivery.suppression_filter import still_suppressed
from mailq.jobs import transitions
from mailq.jobs.operations import edit


@click.command(cls=Command)
@ids_argument
@click.option("--all", "everything", is_flag=True, help="Every failed job that matches the filters.")
@filter_options
def retry(ids: tuple[str, ...], everything: bool, **filters: Any) -> None:
    """Make failed jobs due again. Mail goes only to those who have no copy."""
    store = existing_store()
    retried = edit(store, select(store, ids, everything, filters, "failed"), transitions.revived)
    click.echo(f"Retried {len(retried):,}.")
    for line in still_suppressed(store, retried):
        click.echo(plain(line), err=True)
    explain_missed(store, ids, retried, lambda job: "has expired" if job.state == "failed" else f"is {job.state}")
