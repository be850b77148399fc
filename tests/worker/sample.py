"""Jobs for real workers to run, as `--app tests.worker.sample`. They leave their traces in the home folder."""

import asyncio
import ctypes
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mailq import Fail, Job, Mail, Queue, Retry
from tests.support.waiting import wait_until


def mark(name, value):
    with open(name, "a") as file:
        file.write(f"{value}\n")


def marks(name):
    return Path(name).read_text().split() if Path(name).exists() else []


def await_marks(name, count=1):
    wait_until(lambda: len(marks(name)) >= count)
    return marks(name)


def await_state(job_id, state):
    wait_until(lambda: Queue.job(job_id).state == state, explain=lambda: Queue.job(job_id))
    return Queue.job(job_id)


class Sample(Job):
    def __init_subclass__(cls):
        cls.name = f"sample.{cls.__name__}"  # other tests have jobs of these names
        super().__init_subclass__()


class Pid(Sample):
    def handle(self, data):
        return os.getpid()


class Tally(Sample):
    async def handle(self, data):
        mark("tally", self.id)


class Hold(Sample):
    """Runs until the file `go` exists."""

    def handle(self, data):
        mark("held", os.getpid())
        wait_until(Path("go").exists, timeout=100)
        return os.getpid()


class AsyncHold(Sample):
    async def handle(self, data):
        mark("held", os.getpid())
        while not Path("go").exists():
            await asyncio.sleep(0.01)
        return os.getpid()


class Raise(Sample):
    max_attempts = 1

    def handle(self, data):
        raise ValueError(f"no such card: {data}")


class AsyncRaise(Sample):
    max_attempts = 1

    async def handle(self, data):
        raise ValueError(f"no such card: {data}")


class GiveUp(Sample):
    async def handle(self, data):
        raise Fail("hopeless")


class Later(Sample):
    def handle(self, data):
        raise Retry(after=3600)


class Die(Sample):
    max_attempts, backoff = 2, 0

    def handle(self, how):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if how == "segfault":
            ctypes.string_at(0)
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "exit beside a fork" and not os.fork():
            time.sleep(100)
        os._exit(3)


class KillWorker(Sample):
    async def handle(self, data):
        mark("killings", 1)
        os._exit(1)


class Spin(Sample):
    """Starts two processes, one of which leaves its group, and then never lets go of the interpreter's lock."""

    max_attempts = 1

    def handle(self, data):
        mark("family", subprocess.Popen(["sleep", "100"]).pid)
        if data.get("stray"):
            mark("family", subprocess.Popen(["sleep", "100"], start_new_session=True).pid)
        mark("family", os.getpid())
        re.fullmatch("(a+)+b", "a" * 64)


class BriefSpin(Spin):
    timeout = 1


class BriefHold(Hold):
    timeout, max_attempts = 0.1, 1


class BriefAsyncHold(AsyncHold):
    timeout, max_attempts = 0.1, 1


class Stubborn(Sample):
    """Catches every cancellation."""

    max_attempts = 1

    async def handle(self, data):
        mark("held", os.getpid())
        while True:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(100)


class BriefStubborn(Stubborn):
    timeout = 0.1


class HoldThreads(Sample):
    max_attempts = 1

    async def handle(self, count):
        calls = [asyncio.ensure_future(asyncio.to_thread(time.sleep, 100)) for _ in range(count)]
        await asyncio.sleep(0)
        mark("held", os.getpid())
        await asyncio.gather(*calls)


class ExitInTask(Sample):
    max_attempts = 1

    async def handle(self, data):
        async def leave():
            raise SystemExit(3)

        await asyncio.create_task(leave())


class Wander(Sample):
    def handle(self, data):
        folder = os.getcwd()
        os.chdir("/")
        return folder


class Multiprocess(Sample):
    def handle(self, data):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.map(abs, [-1, -2])


class Notify(Sample):
    def handle(self, data):
        print("notifying")
        sent = Mail.to("now@example.org").text("Now").send()
        return [sent.accepted, Mail.to("later@example.org").text("Later").queue(), Queue.push(Pid)]


@dataclass(frozen=True)
class SampleSum:
    numbers: list[int]


class Adder:
    def __init__(self, start):
        self.start = start

    def handle(self, job):
        return sum(job.numbers, self.start)


Queue.register(SampleSum, Adder(100))
