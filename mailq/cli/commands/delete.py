from __future__ import annotations

from typing import Any

import click

from mailq.admin.actions import DELETABLE
from mailq.cli.base import AppCommand
from mailq.cli.selection import (
    confirmed,
    explain_missed,
    filter_options,
    ids_argument,
    select,
    state_option,
    yes_option,
)


@click.command(cls=AppCommand)
@ids_argument
@click.option("--all", "everything", is_flag=True, help="Delete all matching jobs. This needs --state.")
@yes_option
@state_option
@filter_options
def delete(ids: tuple[str, ...], everything: bool, yes: bool, **filters: Any) -> None:
    """Delete jobs, together with their records.

    Give their ids, or --all with --state and any other filters. This can't be undone. A running job is left alone.
    """
    if everything and not filters["state"]:  # or it would take the mail that has yet to go
        raise click.UsageError("--all needs --state, as in --all --state failed")
    jobs = select(ids, everything, filters, None)
    before = jobs.states_by_id()
    deleted = (jobs if ids or yes else confirmed(jobs, "Delete", DELETABLE)).delete()
    click.echo(f"Deleted {deleted:,}.")
    explain_missed(jobs, before.keys() - jobs.states_by_id().keys())
