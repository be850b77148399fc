"""Runs one verb of one adapter in its own process: `driver.py ADAPTER VERB`.

An adapter has `work()` and, if it is a queue, `setup()`, `enqueue(mail)` and
optionally `enqueue_many(mails)`, `enqueue_noops(marks)` and `connect()`.
Each may be a coroutine function.
"""

from __future__ import annotations

import importlib
import inspect
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import uvloop

from benchmarks.adapters.common import CONFIG, load_mails

BULK_BATCH = 500


def main(name: str, verb: str) -> object:
    adapter = importlib.import_module(f"benchmarks.adapters.{name}")
    loop = uvloop.new_event_loop()

    def call(function: str, *args: Any) -> None:
        result = getattr(adapter, function)(*args)
        if inspect.iscoroutine(result):
            loop.run_until_complete(result)

    def timed(function: str, *args: Any) -> tuple[float, float]:
        start = time.monotonic()
        call(function, *args)
        return start, time.monotonic() - start

    if hasattr(adapter, "connect"):
        call("connect")
    if verb == "work":
        call("work")
        return None
    if verb == "setup":
        call("setup")
        return None
    if verb == "noops":
        count = CONFIG["count"]
        call("enqueue_noops", [n in (0, count - 1) for n in range(count)])
        return None
    mails = load_mails()
    if verb == "bulk" and hasattr(adapter, "enqueue_many"):
        return [timed("enqueue_many", mails[n : n + BULK_BATCH]) for n in range(0, len(mails), BULK_BATCH)]
    if verb == "crowd":
        call("enqueue", mails[0])
        time.sleep(max(CONFIG["start_at"] - time.monotonic(), 0))
        with ThreadPoolExecutor(CONFIG["threads"]) as threads:
            return list(threads.map(partial(timed, "enqueue"), mails))
    timings = []
    for mail, gap in zip(mails, CONFIG.get("gaps") or [0] * len(mails), strict=True):
        if gap:
            time.sleep(gap)
        timings.append(timed("enqueue", mail))
    return timings


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
