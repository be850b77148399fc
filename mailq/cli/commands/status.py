from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, plain, print_json, print_table
from mailq.delivery.trouble import troubles
from mailq.jobs.info import moment
from mailq.jobs.record import STATES


@click.command(cls=Command)
@json_option
def status(as_json: bool) -> None:
    """Show how many jobs each queue holds."""
    store = existing_store()
    counts = store.counts()
    names = sorted({queue for queue, _ in counts})
    queues = {name: {state: counts.get((name, state), 0) for state in STATES} for name in names}
    pending = sum(queue["waiting"] + queue["running"] for queue in queues.values())
    failed = sum(queue["failed"] for queue in queues.values())
    paused = {name: {"reason": one.reason, "since": moment(one.since)} for name, one in troubles(store).items()}
    if as_json:
        print_json(
            {"store": store.where, "pending": pending, "failed": failed, "queues": queues, "paused_relays": paused}
        )
        return
    click.echo(f"{store.where}: {pending:,} pending, {failed:,} failed")
    if queues:
        print_table(["queue", *STATES], [[name, *queue.values()] for name, queue in queues.items()])
    for name, one in troubles(store).items():
        click.echo(f"Relay {name} is paused since {local(moment(one.since))}: {plain(one.reason)}")
