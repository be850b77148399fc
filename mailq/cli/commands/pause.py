from __future__ import annotations

import click

from mailq.admin import actions
from mailq.cli.base import AppCommand
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
def pause(queues: tuple[str, ...]) -> None:
    """Pause these queues, or all of them, for every worker. Jobs that are running finish."""
    store = current().store
    known = {queue for queue, _ in store.counts()} | {"*"}
    for queue in queues or ["*"]:
        actions.pause(store, queue)
        remark = "" if queue in known else " It has no jobs so far."  # the name may be mistyped
        click.echo(f"Paused {'every queue' if queue == '*' else queue}.{remark}")
