"""What is measured of a queue. Each measure is the median of its trials, and is taken once in a run."""

from __future__ import annotations

import functools
import os
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import psutil

from benchmarks import services
from benchmarks.catalog import Peer
from benchmarks.row import SCALE
from benchmarks.trial import trial

Result = dict[str, float]

TRIALS = int(os.environ.get("BENCH_TRIALS", "3"))


def measure(once: Callable[..., Result]) -> Callable[..., Result]:
    @functools.cache
    def median(*arguments: Any, trials: int = TRIALS, **options: Any) -> Result:
        results = [once(*arguments, **options) for _ in range(trials)]
        return {key: statistics.median(result[key] for result in results) for key in results[0]}

    return median


def tree_rss(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for member in (root, *root.children(recursive=True)):
            total += member.memory_info().rss
    return total


@measure
def drain(peer: Peer, *sink_options: str, attachment: bool = False, workers: int = 1, count: int = 0) -> Result:
    """Fill the queue, then start the worker and time it from the sink's side."""
    delayed = any(option.startswith("--rtt") for option in sink_options)
    count = round(SCALE * (count or (peer.delayed * workers if delayed else peer.w2 if attachment else peer.w1)))
    with trial(peer, count, attachment, sink_options) as run:
        enqueue_s = 0.0 if peer.store == "none" else sum(seconds for _, seconds in run.call("bulk"))
        rss = []
        with ExitStack() as stack:
            first, *_ = [stack.enter_context(run.worker()) for _ in range(workers)]

            def delivered() -> bool:
                rss.append(tree_rss(first.pid))
                stats = run.sink.stats()
                return bool(stats["messages"] - stats["duplicates"] >= count)

            services.wait_until(delivered, timeout=600)
        stats = run.sink.stats()
    if stats["duplicates"] or stats["unnumbered"]:
        raise RuntimeError(f"{peer.name} repeated or mangled a message: {stats}")
    drain_s = stats["last_accept"] - stats["first_mail"]
    return {
        "drain": count / drain_s,
        "bulk": count / enqueue_s if enqueue_s else 0,
        "end_to_end": count / (enqueue_s + drain_s),
        "peak_mb": max(rss) / 2**20,
    }


@measure
def single(peer: Peer) -> Result:
    with trial(peer, 550) as run:
        return {"median_us": statistics.median(seconds * 1e6 for _, seconds in run.call("single")[50:])}


@measure
def crowd(peer: Peer, processes: int, threads: int) -> Result:
    """A web server's processes and threads, each queueing one mail at a time."""
    with trial(peer, 2400 // processes, threads=threads) as run, ThreadPoolExecutor(processes) as pool:
        run.config["start_at"] = time.monotonic() + 2 + processes / 2
        calls = [call for calls in pool.map(run.call, ["crowd"] * processes) for call in calls]
    return {"calls": len(calls) / (max(start + took for start, took in calls) - min(start for start, _ in calls))}


@measure
def noops(peer: Peer) -> Result:
    count = round(peer.noops * SCALE)
    with trial(peer, 0, count=count) as run:
        run.call("noops")
        marks = run.folder / "marks"
        with run.worker():
            services.wait_until(lambda: marks.exists() and len(marks.read_text().split()) == 2, timeout=120)
        first, last = sorted(map(float, marks.read_text().split()))
    return {"jobs": count / (last - first)}


@functools.cache
def idle(peer: Peer, samples: int = 11) -> Result:
    """From the start of the enqueue call to the sink, with the worker's default settings."""
    gaps = [random.uniform(0.75, 1.25) for _ in range(samples)]
    with trial(peer, samples, defaults=True, gaps=gaps) as run, run.worker() as worker:
        time.sleep(3)
        starts = [start for start, _ in run.call("single")]
        services.wait_until(lambda: run.sink.stats()["messages"] >= samples)
        arrivals = run.sink.stats()["arrivals"]
        percent = psutil.Process(worker.pid).cpu_percent(interval=10)
    millis = [(arrivals[str(seq)] - start) * 1e3 for seq, start in enumerate(starts)]
    return {"median_ms": statistics.median(millis), "cpu_percent": percent}
