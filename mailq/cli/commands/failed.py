from __future__ import annotations

import click

from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, print_json, print_table
from mailq.jobs.info import describe
from mailq.jobs.store import Query


@click.command(cls=Command)
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
@json_option
def failed(limit: int, as_json: bool) -> None:
    """List the failed jobs, newest first."""
    jobs = [describe(record) for record in existing_store().find(Query(states=["failed"], limit=limit))]
    if as_json:
        print_json(jobs)
    elif jobs:
        rows = [[job.id, job.name, job.queue, local(job.finished_at), job.error] for job in jobs]
        print_table(["id", "job", "queue", "failed at", "error"], rows)
    else:
        click.echo("No failed jobs.")
