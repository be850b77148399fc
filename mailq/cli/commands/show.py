from __future__ import annotations

import click
import msgspec

from mailq.api.search import find_job
from mailq.cli.base import AppCommand, json_option
from mailq.cli.output import local, plain, print_json, print_table
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.argument("job_id", metavar="ID")
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show one job: its state, each recipient's status and each failed attempt."""
    if not (found := find_job(current().store, job_id)):
        raise click.ClickException(f"there is no job {plain(job_id)}")
    job, is_mail = found
    if as_json:
        print_json(job)
        return
    mail = job.result if is_mail else None
    facts = {
        "id": job.id,
        "job": job.name,
        "subject" if is_mail else "label": job.label,
        "message-id": mail and mail["message_id"],
        "queue": job.queue,
        "state": job.state,
        "priority": job.priority,
        "key": job.key,
        "attempts": str(job.attempts),
        "created": local(job.created_at),
        "due": job.state == "waiting" and local(job.due_at),
        "expires": local(job.expires_at),
        "finished": local(job.finished_at),
        "error": job.error,
        "result": not mail and job.result is not None and msgspec.json.encode(job.result).decode(),
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name:<11}{plain(value)}")
    if mail:
        click.echo()
        rows = [[address, one["status"], one["reply"]] for address, one in mail["recipients"].items()]
        print_table(["recipient", "status", "reply"], rows, widest=1000)
    for attempt in job.history:
        click.echo(f"\nattempt {attempt.number}, {local(attempt.at)}: {plain(attempt.error)}")
        for line in attempt.traceback.splitlines():
            click.echo(f"  {plain(line)}")
