from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.values import age
from mailq.jobs import operations
from mailq.runtime.app import current


@click.command(cls=Command)
@click.option("--older-than", type=age, help="Such as 12h or 7d. Default: QUEUE_KEEP_DAYS.")
def prune(older_than: float | None) -> None:
    """Delete old records of done and cancelled jobs, as workers do by themselves. Failed jobs stay."""
    store = existing_store()
    keep = current().settings.queue_keep_days * 86400 if older_than is None else older_than
    click.echo(f"Pruned {operations.delete(store, operations.prunable(store, keep)):,}.")
