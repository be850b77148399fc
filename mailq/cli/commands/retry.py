from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store
from mailq.cli.output import plain
from mailq.jobs import policy
from mailq.jobs.operations import edit
from mailq.jobs.record import storable
from mailq.jobs.store import Query


@click.command(cls=Command)
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Every failed job.")
def retry(ids: tuple[str, ...], everything: bool) -> None:
    """Make failed jobs due again. Mail goes only to those who have no copy."""
    if bool(ids) == everything:
        raise click.UsageError("give job ids, or --all")
    store = existing_store()
    wanted = [storable(id.strip(), 64) for id in ids]
    retried = edit(store, Query(states=["failed"]) if everything else Query(ids=wanted), policy.revived)
    click.echo(f"Retried {len(retried):,}.")
    missed = sorted(set(wanted) - set(retried))
    found = {record.id: record for record in store.find(Query(ids=missed, limit=len(missed)))}
    for id in missed:
        record = found.get(id)
        reason = "does not exist" if not record else "has expired" if record.state == "failed" else f"is {record.state}"
        click.echo(f"mailq: job {plain(id)} {reason}", err=True)
    if missed:
        raise SystemExit(1)
