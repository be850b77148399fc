from __future__ import annotations

from typing import Any

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.selection import explain_missed, filter_options, ids_argument, select, state_option
from mailq.jobs import operations


@click.command(cls=Command)
@ids_argument
@click.option("--all", "everything", is_flag=True, help="Every job in --state that matches the filters.")
@state_option
@filter_options
def delete(ids: tuple[str, ...], everything: bool, **filters: Any) -> None:
    """Remove jobs for good, with their records. A running job is left alone."""
    if everything and not filters["state"]:  # or it would take the mail that has yet to go
        raise click.UsageError("--all needs --state, as in --all --state failed")
    store = existing_store()
    query = select(store, ids, everything, filters, None)

    def present() -> set[str]:
        return {record.id for page in operations.pages(store, query) for record in page} if ids else set()

    before = present()
    click.echo(f"Deleted {operations.delete(store, query):,}.")
    explain_missed(store, ids, before - present(), lambda job: f"is {job.state}")
