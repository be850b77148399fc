"""A long run with everything going wrong: `python -m benchmarks.soak sqlite|postgres [MINUTES]`.

Mail is queued steadily while workers are killed, the relay flaps and the store goes away. In between, the relay turns
on one domain, one sender and then everyone, while an urgent mail is queued every two seconds. One worker is never
killed, so that a leak would show. Exits 1 unless every mail is accounted for.
"""

from __future__ import annotations

import itertools
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

import psutil

from benchmarks import services
from benchmarks.scratch import build, home
from benchmarks.workload import ATTACHMENT, make_mail
from mailq import Mail, Queue, StoreError
from tests.support.smtp import HANG_UP, ScriptedServer, Visit

WORKERS, CONNECTIONS, RATE, LEASE = 3, 4, 50, 5
DOMAINS, BACKLOG, REFUSING_S = 5, 10_000, 20
# Whom the relay refuses: the command, a part of its address, and the reply.
REFUSALS = {
    "one domain": ("RCPT", "@d0.example", "554 5.7.1 blocked"),
    "one sender": ("MAIL", "news@", "553 5.7.1 Sender address rejected"),
    "everyone": ("RCPT", "@", "550 5.1.1 no such user"),
}


class Soak:
    def __init__(self, server: ScriptedServer, outage: Callable[[], AbstractContextManager[None]]) -> None:
        self.server, self.outage = server, outage
        self.copies: Counter[str] = Counter()
        self.queued: set[str] = set()
        self.faults: Counter[str] = Counter()
        self.relay_down = False
        self.refusing: str | None = None
        self.arrived_at: dict[str, float] = {}
        self.waits: dict[str, float] = dict.fromkeys(REFUSALS, 0)  # the longest of an urgent mail
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        server.script = self.answer

    def start_worker(self) -> subprocess.Popen[bytes]:
        with open("workers.log", "ab") as log:
            return subprocess.Popen([sys.executable, "-m", "mailq", "worker", "--quiet"], stderr=log)

    def answer(self, visit: Visit, verb: str, argument: str) -> object:
        if verb == "DOT":
            self.arrived_at[visit.recipients[0]] = time.monotonic()
        elif (refusal := REFUSALS.get(self.refusing or "")) and verb == refusal[0] and refusal[1] in argument:
            return refusal[2]
        return ["421 4.3.2 going down", HANG_UP] if self.relay_down and verb != "DOT" else None

    def produce(self, until: float) -> None:
        for start in itertools.count(0, RATE // 5):
            if time.monotonic() > until:
                return
            numbers = range(start, start + RATE // 5)
            mails = [make_mail(n) | {"to": f"user{n}@d{n % DOMAINS}.example"} for n in numbers]
            built = [build(mails[0]).attach(ATTACHMENT + b"%d" % start, name="a.bin"), *map(build, mails[1:])]
            while True:
                try:
                    Mail.queue_many(built, key="soak")  # the key makes it safe to repeat after an error
                    break
                except StoreError:
                    time.sleep(0.5)
            self.queued.update(mail["to"] for mail in mails)
            time.sleep(0.2)

    def refuse(self, whom: str) -> None:
        """With a backlog of such mail. While everyone is refused, a wait counts from when that ends."""
        self.refusing, run = whom, self.faults.total()
        domains = 1 if whom == "one domain" else DOMAINS
        backlog = [f"list{run}-{n}@d{n % domains}.example" for n in range(BACKLOG)]
        news = Mail.from_("news@sender.example").subject("News").text("News")
        Mail.queue_many(map(news.to, backlog))
        urgent = {}
        for n in range(REFUSING_S // 2):
            urgent[address := f"urgent{run}-{n}@d1.example"] = time.monotonic()
            Mail.to(address).subject("Your code").text("123456").queue(priority=10)
            time.sleep(2)
        self.refusing, mended = None, time.monotonic()
        self.queued.update(backlog, urgent)
        services.wait_until(lambda: urgent.keys() <= self.arrived_at.keys(), timeout=120)
        waits = [self.arrived_at[to] - (mended if whom == "everyone" else at) for to, at in urgent.items()]
        self.waits[whom] = max(self.waits[whom], *waits)

    def inject(self, fault: str) -> None:
        self.faults[fault] += 1
        if fault == "kill":
            victim = self.workers.pop(random.randrange(1, WORKERS))
            victim.kill()
            victim.wait()
            self.workers.append(self.start_worker())
        elif fault in REFUSALS:
            self.refuse(fault)
        elif fault == "relay":
            self.relay_down = True
            time.sleep(random.uniform(1, 6))
            self.relay_down = False
        else:
            with self.outage():
                time.sleep(random.uniform(1, 2 * LEASE))

    def count_arrivals(self) -> None:
        self.server.commands.clear()
        while self.server.arrivals:
            self.copies.update(self.server.arrivals.pop().recipients)

    def run(self, minutes: float, store_mb: Callable[[], float]) -> bool:
        started = time.monotonic()
        producer = threading.Thread(target=self.produce, args=[started + minutes * 60], daemon=True)
        producer.start()
        survivor, reported = psutil.Process(self.workers[0].pid), 0
        print("| Minute | Queued | Arrived | Worker MB | Open files | Store MB |\n|--:|--:|--:|--:|--:|--:|")
        # A crash resets PostgreSQL's count of dead rows, so with one a minute it would never vacuum.
        for fault in itertools.cycle([*REFUSALS, "store", *["kill", "relay", "kill", "kill"] * 6]):
            producer.join(random.uniform(3, 9))
            self.count_arrivals()
            if (minute := int(time.monotonic() - started) // 60) > reported:
                reported, memory = minute, survivor.memory_info().rss >> 20
                figures = [minute, len(self.queued), len(self.copies), memory, survivor.num_fds(), round(store_mb())]
                print("|", " | ".join(f"{number:,}" for number in figures), "|", flush=True)
            if not producer.is_alive():
                break
            self.inject(fault)
        services.wait_until(lambda: Queue.pending_count() == 0, timeout=300)
        self.count_arrivals()
        lost, repeats = len(self.queued - set(self.copies)), self.copies.total() - len(self.copies)
        print(
            f"\n{len(self.queued):,} queued, {lost} lost, {repeats} repeated, {Queue.failed_count()} failed;",
            dict(self.faults),
        )
        print("longest wait of an urgent mail, in seconds:", {whom: round(s, 2) for whom, s in self.waits.items()})
        allowed = self.faults["kill"] * CONNECTIONS + self.faults["store"] * (RATE + WORKERS * CONNECTIONS)
        return not lost and repeats <= allowed and not Queue.failed_count()


def megabytes(*files: Path) -> float:
    return sum(file.stat().st_size for file in files if file.is_file()) / 2**20


def main(store: str, minutes: str = "15") -> int:
    os.environ["PYTHONPATH"] = str(services.HERE.parent)
    with ExitStack() as stack:
        server = stack.enter_context(closing(ScriptedServer()))
        # Records go after two minutes, so that the store's size can level off within the run.
        settings = {
            "QUEUE_LEASE": LEASE,
            "MAIL_CONNECTIONS": CONNECTIONS,
            "QUEUE_KEEP_DAYS": 2 / 1440,
            "MAIL_BACKOFF": 1,
        }
        if store == "postgres":
            data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pg-")))
            cluster, up = services.Postgres(str(data)), stack.enter_context(ExitStack())
            up.enter_context(cluster.running(signal.SIGQUIT))  # stops as a crash does, with no checkpoint
            settings["QUEUE_URL"] = f"postgresql://bench@{services.HOST}:{cluster.port}/bench"
        folder = stack.enter_context(home(server.port, **settings))

        @contextmanager
        def outage() -> Iterator[None]:
            if store == "postgres":
                up.close()
                yield
                up.enter_context(cluster.running(signal.SIGQUIT))
                return
            with closing(sqlite3.connect("mailq.sqlite3", timeout=30)) as other:  # no server, so lock everyone out
                other.execute("BEGIN IMMEDIATE")
                yield

        def size() -> float:
            return megabytes(*(data.glob("base/*/*") if store == "postgres" else folder.glob("mailq.sqlite3*")))

        soak = Soak(server, outage)
        try:
            return int(not soak.run(float(minutes), size))
        finally:
            for worker in soak.workers:
                worker.terminate()
                worker.wait()
            print("tracebacks in the workers' log:", Path("workers.log").read_text().count("Traceback"))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
