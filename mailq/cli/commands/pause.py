from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store
from mailq.jobs import pauses


@click.command(cls=Command)
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
def pause(queues: tuple[str, ...]) -> None:
    """Have every worker start no more jobs of these queues, or of any. Running jobs finish."""
    store = existing_store()
    known = {queue for queue, _ in store.counts()} | {pauses.ALL}
    for queue in queues or [pauses.ALL]:
        pauses.pause(store, queue)
        remark = "" if queue in known else " It has no jobs so far."  # the name may be mistyped
        click.echo(f"Paused {'every queue' if queue == pauses.ALL else queue}.{remark}")
