"""Runs a worker for a caller that blocks: the loop gets a thread, and plain handlers get the caller's."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from mailq.worker.executors.threads import CallerPool, Pool
from mailq.worker.thread import CallThread
from mailq.worker.worker import Mode, Worker


def work_here(make_worker: Callable[[Pool], Worker], mode: Mode) -> int:
    caller = CallThread()
    outcome: Future[int] = Future()
    started: Future[tuple[asyncio.AbstractEventLoop, Worker]] = Future()

    async def work() -> int:
        worker = make_worker(CallerPool(caller))
        started.set_result((asyncio.get_running_loop(), worker))
        return await worker.run(mode)

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(work()))
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            caller.close()

    thread = threading.Thread(target=run, name="mailq-work", daemon=True)
    thread.start()
    try:
        caller.serve()
    except BaseException:  # Ctrl-C: hand the jobs back at once
        with suppress(RuntimeError, TimeoutError):
            loop, worker = started.result(timeout=1)
            loop.call_soon_threadsafe(worker.stop, 0)
        raise
    finally:
        thread.join()
    return outcome.result()
