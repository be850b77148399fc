from __future__ import annotations

from typing import Any

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.selection import (
    confirmed,
    explain_missed,
    filter_options,
    ids_argument,
    select,
    state_option,
    yes_option,
)
from mailq.jobs import operations
from mailq.jobs.record import STATES


@click.command(cls=Command)
@ids_argument
@click.option("--all", "everything", is_flag=True, help="Every job in --state that matches the filters.")
@yes_option
@state_option
@filter_options
def delete(ids: tuple[str, ...], everything: bool, yes: bool, **filters: Any) -> None:
    """Remove jobs for good, with their records. A running job is left alone."""
    if everything and not filters["state"]:  # or it would take the mail that has yet to go
        raise click.UsageError("--all needs --state, as in --all --state failed")
    store = existing_store()
    query = select(store, ids, everything, filters, None)

    def present() -> set[str]:
        return {record.id for page in operations.pages(store, query) for record in page} if ids else set()

    queries = [query] if ids or yes else confirmed(store, query, "Delete", set(STATES) - {"running"})
    before = present()
    click.echo(f"Deleted {sum(operations.delete(store, one) for one in queries):,}.")
    explain_missed(store, ids, before - present(), lambda job: f"is {job.state}")
