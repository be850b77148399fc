from __future__ import annotations

import asyncio
import gc
import logging
import math
import signal
from contextlib import ExitStack, suppress
from typing import NamedTuple

import click
from click.core import ParameterSource

from mailq.cli import logs
from mailq.cli.base import Command, app_modules, existing_store
from mailq.cli.values import duration
from mailq.errors import StoreError
from mailq.jobs.heartbeat import Heartbeat
from mailq.jobs.options import check_queue_name
from mailq.runtime.app import current
from mailq.runtime.child import child_command
from mailq.runtime.worker import build_worker
from mailq.worker.executors.processes import ProcessPool
from mailq.worker.executors.threads import Pool, ThreadPool
from mailq.worker.loop import run_loop
from mailq.worker.thread import apart
from mailq.worker.worker import Mode

MOST_SLOTS = 10_000

log = logging.getLogger("mailq")


class _Shift(NamedTuple):
    mode: Mode
    queues: dict[str, int | None] | None
    pool: str
    grace: float
    max_time: float | None
    last_grace: float  # when `max_time` is up


@click.command(cls=Command)
@click.option("--once", is_flag=True, help="Run one job.")
@click.option("--drain", is_flag=True, help="Run until nothing can be claimed. Exits 1 if the relay or store is down.")
@click.option("--queue", "queues", multiple=True, metavar="NAME[:N]", help="Only this queue, with N slots. Repeatable.")
@click.option("--max-time", type=duration, help="Start no job after this long, and exit when the rest have ended.")
@click.option("--grace", type=duration, default="25", show_default=True, help="Seconds to finish on a stop.")
@click.option("--pool", type=click.Choice(["process", "thread"]), default="process", help="Where plain handlers run.")
@click.option("--listen", metavar="HOST:PORT", help="Serve /metrics and /healthz there.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--quiet", is_flag=True, help="Log only warnings and errors.")
@click.pass_context
def worker(
    ctx: click.Context,
    once: bool,
    drain: bool,
    queues: tuple[str, ...],
    max_time: float | None,
    grace: float,
    pool: str,
    listen: str | None,
    log_format: str,
    quiet: bool,
) -> None:
    """Send queued mail and run jobs, until stopped."""
    if once and drain:
        raise click.UsageError("give --once or --drain, not both")
    if max_time == 0:
        raise click.UsageError("--max-time must be more than zero; leave it out for no limit")
    mode: Mode = "once" if once else "drain" if drain else "forever"
    # Cut short at every run from cron, a long job would never finish.
    last_grace = math.inf if ctx.get_parameter_source("grace") is ParameterSource.DEFAULT else grace
    shift = _Shift(mode, _parse_queues(queues) or None, pool, grace, max_time, last_grace)
    store = current().store if mode == "forever" and not max_time else existing_store()
    with ExitStack() as stack:
        stack.callback(current().close)
        if listen:
            from mailq.admin import metrics

            stack.enter_context(metrics.listen(store, listen))
        trouble = run_loop(_work(shift))
    if trouble and mode != "forever":
        raise click.ClickException(f"mail is waiting: {trouble}")


def _parse_queues(options: tuple[str, ...]) -> dict[str, int | None]:
    queues: dict[str, int | None] = {}
    for item in (item.strip() for option in options for item in option.split(",")):
        name, colon, slots = item.partition(":")
        if colon and not (slots.isdecimal() and len(slots) < 9 and 0 < int(slots) <= MOST_SLOTS):
            raise click.UsageError(f"--queue {item!r}: write NAME or NAME:N, with N from 1 to {MOST_SLOTS:,}")
        queues[check_queue_name(name)] = int(slots) if colon else None
    return queues


async def _work(shift: _Shift) -> str | None:
    app, loop = current(), asyncio.get_running_loop()
    pool: Pool = (
        ThreadPool() if shift.pool == "thread" else ProcessPool(child_command(app_modules(), app.settings.home))
    )
    presence = Heartbeat(app.store, shift.queues or (), visiting=shift.mode != "forever" or bool(shift.max_time))
    worker, mail = build_worker(app, pool, [presence.beat], grace=shift.grace, queues=shift.queues)
    graces = [shift.grace]

    def stop() -> None:
        log.info("stopping: finishing what has begun; signal again to stop at once")
        worker.stop(graces.pop() if graces else 0)

    def end_shift() -> None:
        log.info("time is up: finishing what has begun")
        worker.stop(shift.last_grace)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    if shift.max_time:
        loop.call_later(shift.max_time, end_shift)
    log.info("worker started: store %s, relay %s", app.store.where, mail.where)
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
    with logs.gathered(loop.call_later):
        try:
            ran = await worker.run(shift.mode)
        finally:
            with suppress(StoreError, TimeoutError):  # its entry then lapses by itself
                await asyncio.wait_for(apart(presence.leave), 2)
    log.info("worker stopped: %d run", ran)
    return mail.trouble
