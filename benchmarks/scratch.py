"""For measures taken in this process: a home folder of their own, and a stopwatch."""

from __future__ import annotations

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import mailq
from benchmarks.workload import EHLO_NAME, SENDER
from benchmarks.workload import Mail as Input

T = TypeVar("T")


@contextlib.contextmanager
def home(port: int | None = None, **settings: object) -> Iterator[Path]:
    """Mail goes to the sink on `port`, or nowhere."""
    relay = {"MAIL_HOST": "127.0.0.1", "MAIL_PORT": port} if port else {"MAIL_DRIVER": "log"}
    values = {"MAIL_FROM_ADDRESS": SENDER, "MAIL_EHLO_NAME": EHLO_NAME, **relay, **settings}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, contextlib.chdir(folder):
        Path(".env").write_text("".join(f"{key}={value}\n" for key, value in values.items()))
        mailq.configure()
        try:
            yield Path(folder)
        finally:
            mailq.configure()


def build(mail: Input) -> mailq.Mail:
    built = mailq.Mail.to(mail["to"]).subject(mail["subject"]).text(mail["text"]).html(mail["html"])
    built = built.header("X-Seq", str(mail["seq"]))
    return built.attach(mail["attachment"]) if mail["attachment"] else built


def median_seconds(call: Callable[[T], object], inputs: Iterable[T]) -> float:
    """The first tenth of the calls only warm up."""
    times = []
    for item in list(inputs):
        start = time.perf_counter()
        call(item)
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 10 :])


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, stdin=subprocess.DEVNULL)


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[str]:
    """Runs a mailq command that serves pages, and gives the address that it prints."""
    with subprocess.Popen([sys.executable, "-m", "mailq", *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(match[0] for line in server.stdout or () if (match := re.search(r"http://\S+", line)))
        finally:
            server.terminate()
