from __future__ import annotations

import click

from mailq.admin.actions import all_paused, set_paused
from mailq.cli.base import AppCommand
from mailq.cli.output import plain
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
def resume(queues: tuple[str, ...]) -> None:
    """Lift the pause of these queues, or every pause."""
    store = current().store
    if queues and "*" not in queues and all_paused(store):
        raise click.ClickException("every queue is paused together; lift that with `mailq resume` alone")
    for queue in queues or ["*"]:
        resumed = set_paused(store, queue, False)
        if queue == "*":
            click.echo("Resumed every queue.")
        else:
            click.echo(f"Resumed {queue}." if resumed else f"{plain(queue)} was not paused.")
