from __future__ import annotations

import click

from mailq.admin import actions
from mailq.cli.base import AppCommand, json_option
from mailq.cli.output import print_json
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("address")
@json_option
def forget(address: str, as_json: bool) -> None:
    """Erase a person: cancel their waiting mail, and remove their address from every record.

    The content, metadata and events of their mail go too. If the address is suppressed or has left a list, that stays
    in force under a hash of it.
    """
    outcome = actions.forget(current().store, address)
    if as_json:
        print_json(outcome)
    else:
        click.echo(f"Cancelled {len(outcome.cancelled):,}. Removed the address from {len(outcome.scrubbed):,} more.")
        if outcome.kept_for_others:
            click.echo(f"Kept {len(outcome.kept_for_others):,} for the other recipients, without this one.")
        if outcome.suppressed:
            click.echo(
                "The address stays suppressed or unsubscribed, under a hash. `mailq suppress remove` lifts that."
            )
        if outcome.batches:
            click.echo(
                "So that a rerun mails nobody twice, a hash of the address stays in these batches: "
                f"{', '.join(outcome.batches)}. `mailq batch delete` removes it."
            )
    for job_id in outcome.running:
        click.echo(f"mailq: job {job_id} is running; run this again when it has ended", err=True)
    for job_id in outcome.in_data:
        click.echo(f"mailq: job {job_id} needs the address to run; cancel it, or let it finish", err=True)
    if outcome.running or outcome.in_data:
        raise SystemExit(1)
