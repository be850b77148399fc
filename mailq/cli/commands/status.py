from __future__ import annotations

from typing import Any

import click

from mailq.admin.alerts import QUEUE as ALERTS
from mailq.cli.base import Command, existing_store, json_option
from mailq.cli.output import local, plain, print_json, print_table, span
from mailq.cli.values import duration
from mailq.delivery.trouble import troubles
from mailq.jobs.heartbeat import workers
from mailq.jobs.info import moment
from mailq.jobs.operations import oldest_waits
from mailq.jobs.pauses import ALL, paused_queues
from mailq.jobs.record import STATES
from mailq.jobs.store import Store


@click.command(cls=Command)
@click.option("--check", is_flag=True, help="For a monitor: say what is wrong, and exit 1 if anything is.")
@click.option("--max-age", type=duration, default="10m", show_default=True, help="How long --check lets due jobs wait.")
@json_option
def status(check: bool, max_age: float, as_json: bool) -> None:
    """Show each queue, the live workers and any paused relay."""
    store = existing_store()
    report = _report(store)
    if check:
        from mailq.cli.checkup import problems

        report["problems"] = problems(store, report, max_age)
    if as_json:
        print_json(report)
    elif check:
        click.echo("\n".join(map(plain, report["problems"])) or f"OK: {report['pending']:,} pending")
    else:
        _print(report)
    if report.get("problems"):
        raise SystemExit(1)


def _report(store: Store) -> dict[str, Any]:
    counts, paused = store.counts(), paused_queues(store)
    ages = {queue: wait / 1000 for queue, wait in oldest_waits(store).items()}
    queues: dict[str, dict[str, Any]] = {
        name: {state: counts.get((name, state), 0) for state in STATES}
        | {"oldest_due_seconds": ages.get(name), "paused": name in paused or ALL in paused}
        for name in sorted({queue for queue, _ in counts} | paused - {ALL})
    }
    counted = [queue for name, queue in queues.items() if name != ALERTS]
    return {
        "store": store.where,
        "pending": sum(queue["waiting"] + queue["running"] for queue in counted),
        "failed": sum(queue["failed"] for queue in counted),
        "queues": queues,
        "paused_queues": sorted(paused),
        "workers": [
            {"host": w.host, "pid": w.pid, "queues": w.queues, "started": moment(w.started), "seen": moment(w.seen)}
            for w in workers(store)
        ],
        "paused_relays": {
            name: {"reason": one.reason, "since": moment(one.since), "partly": not one.paused}
            for name, one in troubles(store).items()
        },
    }


def _print(report: dict[str, Any]) -> None:
    click.echo(f"{report['store']}: {report['pending']:,} pending, {report['failed']:,} failed")
    rows = [
        [name + " (paused)" * queue["paused"], *(queue[state] for state in STATES), span(queue["oldest_due_seconds"])]
        for name, queue in report["queues"].items()
    ]
    if rows:
        print_table(["queue", *STATES, "oldest due"], rows)
    if ALL in report["paused_queues"]:
        click.echo("Every queue is paused, until `mailq resume`.")
    for one in report["workers"]:
        queues = ", ".join(one["queues"]) or "every queue"
        click.echo(plain(f"Worker {one['pid']} on {one['host']}, since {local(one['started'])}: {queues}"))
    if not report["workers"]:
        click.echo("No worker is running.")
    for name, one in report["paused_relays"].items():
        how = "is holding some mail back" if one["partly"] else "is paused"
        click.echo(plain(f"Relay {name} {how} since {local(one['since'])}: {one['reason']}"))
