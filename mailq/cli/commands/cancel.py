from __future__ import annotations

from typing import Any

import click

from mailq.admin.actions import CANCELLABLE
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
@click.option("--all", "everything", is_flag=True, help="Cancel all matching jobs. --state defaults to waiting.")
@yes_option
@state_option
@filter_options
def cancel(ids: tuple[str, ...], everything: bool, yes: bool, **filters: Any) -> None:
    """Cancel waiting or failed jobs.

    Give their ids, or --all with any filters. Their data is erased, so they can't be retried. Their records stay.
    """
    jobs = select(ids, everything, filters, "waiting")
    cancelled = (jobs if ids or yes else confirmed(jobs, "Cancel", CANCELLABLE)).cancel()
    click.echo(f"Cancelled {len(cancelled):,}.")
    explain_missed(jobs, cancelled)
