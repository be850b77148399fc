from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.output import plain
from mailq.jobs import pauses


@click.command(cls=Command)
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
def resume(queues: tuple[str, ...]) -> None:
    """Lift the pause of these queues, or every pause."""
    store = existing_store()
    paused = pauses.paused_queues(store)
    if queues and pauses.ALL in paused and pauses.ALL not in queues:
        raise click.ClickException("every queue is paused together; lift that with `mailq resume` alone")
    for queue in queues or [pauses.ALL]:
        pauses.resume(store, queue)
        if queue == pauses.ALL:
            click.echo("Resumed every queue.")
        else:
            click.echo(f"Resumed {queue}." if queue in paused else f"{plain(queue)} was not paused.")
