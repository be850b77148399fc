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
from mailq.jobs import transitions
from mailq.jobs.operations import edit


@click.command(cls=Command)
@ids_argument
@click.option("--all", "everything", is_flag=True, help="Every waiting job that matches the filters.")
@yes_option
@state_option
@filter_options
def cancel(ids: tuple[str, ...], everything: bool, yes: bool, **filters: Any) -> None:
    """Cancel waiting or failed jobs. Their records stay; their data goes."""
    store = existing_store()
    query = select(store, ids, everything, filters, "waiting")
    queries = [query] if ids or yes else confirmed(store, query, "Cancel", ["waiting", "failed"])
    cancelled = [id for one in queries for id in edit(store, one, transitions.cancelled)]
    click.echo(f"Cancelled {len(cancelled):,}.")
    explain_missed(store, ids, cancelled, lambda job: f"is {job.state}")
