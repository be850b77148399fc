"""Each call that users make, on small and large inputs."""

from __future__ import annotations

import asyncio
import random
import smtplib
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import aiosmtplib
from huey import SqliteHuey

from benchmarks import services
from benchmarks.row import Row
from benchmarks.scratch import build, home, median_seconds
from benchmarks.workload import EHLO_NAME, SENDER, Mail, direct_bytes, email_message, make_mail
from mailq import Job, Queue

STANDARD = "smtplib and EmailMessage"


class Resize(Job):
    def handle(self, data: object) -> None:
        """Only pushed here, never run."""


def inputs(count: int, **changes: object) -> list[Mail]:
    return [make_mail(seq) | changes for seq in range(count)]


def timing(measure: str, ours: float, other_name: str, other: float) -> Row:
    unit, scale = ("ms", 1e3) if ours > 1e-3 else ("µs", 1e6)
    return Row(measure, unit, ours * scale, other_name, other * scale, lower_is_better=True)


async def mean_seconds(call: Callable[[Mail], Awaitable[object]], mails: list[Mail]) -> float:
    await call(mails.pop())
    start = time.perf_counter()
    for mail in mails:
        await call(mail)
    return (time.perf_counter() - start) / len(mails)


def sending(port: int) -> Iterator[Row]:
    chance = random.Random(1)
    chinese = "\n".join("".join(chr(chance.randrange(0x4E00, 0x9FA5)) for _ in range(70)) for _ in range(300))
    for n in range(4):  # all different, or the store would keep only the first
        Path(f"{n}.bin").write_bytes(chance.randbytes(25 << 20))
    crowd = [f"Reader {n} <reader{n}@domain{n % 90}.test>" for n in range(500)]
    cases = {
        "W1": lambda: inputs(400),
        "one line of text": lambda: inputs(400, subject="Code", text="123456\n", html="<p>123456</p>\n"),
        "120 KB of Chinese": lambda: inputs(60, subject=chinese[:40], text=chinese, html=f"<p>{chinese}</p>"),
        "500 recipients": lambda: inputs(20, to=crowd),
        "a 25 MB attachment": lambda: [make_mail(n, f"{n}.bin") for n in range(4)],
    }
    with smtplib.SMTP(services.HOST, port, local_hostname=EHLO_NAME) as smtp:
        for name, mails in cases.items():
            theirs = median_seconds(lambda mail: smtp.send_message(email_message(mail)), mails())
            yield timing(
                f"`send()`, {name}", median_seconds(lambda mail: build(mail).send(), mails()), STANDARD, theirs
            )
            if name != "W1":
                ours = median_seconds(lambda mail: build(mail).queue(), mails())
                floor = median_seconds(lambda mail: email_message(mail).as_bytes(), mails())
                yield timing(f"`queue()`, {name}", ours, "only building an EmailMessage", floor)


async def awaiting(port: int) -> list[Row]:
    async with aiosmtplib.SMTP(hostname=services.HOST, port=port, local_hostname=EHLO_NAME) as smtp:
        theirs = await mean_seconds(lambda mail: smtp.send_message(email_message(mail)), inputs(400))
    sent = await mean_seconds(lambda mail: build(mail).asend(), inputs(400))
    queued = await mean_seconds(lambda mail: build(mail).aqueue(), inputs(400))
    floor = await mean_seconds(lambda mail: asyncio.to_thread(build(mail).queue), inputs(400))
    return [
        timing("`asend()`, W1", sent, "aiosmtplib and EmailMessage", theirs),
        timing("`aqueue()`, W1", queued, "`queue()` in `asyncio.to_thread`", floor),
    ]


def pushing() -> Iterator[Row]:
    task = SqliteHuey(filename="huey.db", fsync=True, results=False).task(name="resize")(Resize.handle)
    rows = [{"id": n, "name": f"row {n}", "price": n / 4} for n in range(2000)]
    for name, data, count in (("a small job", {"image": 7}, 500), ("90 KB of data", {"rows": rows}, 50)):
        ours, theirs = (
            median_seconds(lambda data: Queue.push(Resize, data), [data] * count),
            median_seconds(task, [data] * count),
        )
        yield timing(f"`push`, {name}", ours, "huey, which pickles and checks nothing", theirs)


def by_sendmail(folder: Path) -> Row:
    program = folder / "sendmail"
    program.write_text("#!/bin/sh\nexec cat > /dev/null\n")
    program.chmod(0o755)
    command = [program, "-i", "-f", SENDER, "--", "user@recipient.test"]
    floor = median_seconds(lambda data: subprocess.run(command, input=data, check=True), map(direct_bytes, inputs(200)))
    with home(MAIL_DRIVER="sendmail", MAIL_SENDMAIL_PATH=program):
        ours = median_seconds(lambda mail: build(mail).send(), inputs(200))
    return timing("`send()` by sendmail, W1", ours, "starting the program on prebuilt bytes", floor)


def rows() -> Iterator[Row]:
    with services.sink() as sink, home(sink.port) as folder:
        yield from sending(sink.port)
        yield from asyncio.run(awaiting(sink.port))
        yield from pushing()
        yield by_sendmail(folder)
