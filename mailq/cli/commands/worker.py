from __future__ import annotations

import asyncio
import gc
import logging
import signal
import sys

import click

from mailq.app import current
from mailq.assembly import build_worker
from mailq.cli.base import Command, existing_store
from mailq.worker.core import Mode
from mailq.worker.pools import ThreadPool

log = logging.getLogger("mailq")


@click.command(cls=Command)
@click.option("--once", is_flag=True, help="Run one job.")
@click.option("--drain", is_flag=True, help="Run until nothing can be claimed. Exits 1 if the relay or store is down.")
@click.option("--grace", type=click.FloatRange(0), default=25, show_default=True, help="Seconds to finish on a stop.")
@click.option("--quiet", is_flag=True, help="Log only warnings and errors.")
def worker(once: bool, drain: bool, grace: float, quiet: bool) -> None:
    """Send queued mail and run jobs, until stopped."""
    if once and drain:
        raise click.UsageError("give --once or --drain, not both")
    mode: Mode = "once" if once else "drain" if drain else "forever"
    if mode != "forever":
        existing_store()
    try:
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            trouble = runner.run(_work(mode, grace))
    finally:
        current().close()
    if trouble and mode != "forever":
        raise click.ClickException(f"mail is waiting: {trouble}")


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _work(mode: Mode, grace: float) -> str | None:
    app = current()
    worker, mail = build_worker(app, ThreadPool(), grace=grace)

    def stop() -> None:
        log.info("stopping: finishing what has begun; signal again to stop at once")
        worker.stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    log.info("worker started: store %s, relay %s", app.store.where, mail.where)
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
    ran = await worker.run(mode)
    log.info("worker stopped: %d run", ran)
    return mail.trouble
