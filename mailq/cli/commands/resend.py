from __future__ import annotations

import click

from mailq.admin.actions import warnings_after_retry
from mailq.api.shell import resend_to
from mailq.cli.base import AppCommand, warn_if_no_worker
from mailq.cli.output import plain
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("job_id", metavar="ID")
@click.option("--to", multiple=True, metavar="ADDRESSES", help="Send it to these addresses instead. Repeatable.")
def resend(job_id: str, to: tuple[str, ...]) -> None:
    """Queue a copy of a sent or failed mail, and print the new job's id.

    A sent mail can be resent while MAIL_KEEP_CONTENT keeps it.
    """
    new_id = resend_to(job_id, to)
    click.echo(new_id)
    for line in warnings_after_retry(current().store, [new_id]):
        click.echo(plain(line), err=True)
    warn_if_no_worker()
