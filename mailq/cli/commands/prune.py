from __future__ import annotations

import time

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.values import age
from mailq.jobs import operations
from mailq.runtime.app import current

PAUSE_S = 0.02  # between steps, so that other writers get their turn


@click.command(cls=Command)
@click.option("--older-than", type=age, help="Such as 12h or 7d. Default: QUEUE_KEEP_DAYS.")
def prune(older_than: float | None) -> None:
    """Delete old records of done and cancelled jobs, as workers do by themselves. Failed jobs stay."""
    store = existing_store()
    keep = current().settings.queue_keep_days * 86400 if older_than is None else older_than
    pruned = operations.delete(store, operations.prunable(store, keep))
    while store.purge():
        time.sleep(PAUSE_S)
    click.echo(f"Pruned {pruned:,}.")
