from __future__ import annotations

import click

from mailq.admin import actions
from mailq.cli.base import AppCommand
from mailq.cli.values import age
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.option("--older-than", "older_than_s", type=age, help="Such as 12h or 7d. Default: QUEUE_KEEP_DAYS.")
def prune(older_than_s: float | None) -> None:
    """Delete old records of done and cancelled jobs, as workers do by themselves. Failed jobs stay."""
    app = current()
    keep_s = app.settings.keep_jobs_s if older_than_s is None else older_than_s
    click.echo(f"Pruned {actions.prune(app.store, keep_s):,}.")
