from __future__ import annotations

import click

from mailq.admin.actions import all_paused, lift_every_pause, lift_pause
from mailq.cli.base import AppCommand
from mailq.cli.output import plain
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
def resume(queues: tuple[str, ...]) -> None:
    """Resume these queues. With no name, resume every queue, also those that were paused by name."""
    store = current().store
    if queues and "*" not in queues and all_paused(store):
        raise click.ClickException("every queue is paused together; lift that with `mailq resume` alone")
    for queue in queues or ["*"]:
        if queue == "*":
            named = ", ".join(lift_every_pause(store))
            click.echo(plain(f"Resumed every queue{named and f', including {named}'}."))
        else:
            click.echo(f"Resumed {queue}." if lift_pause(store, queue) else f"{plain(queue)} was not paused.")
