"""Right and wrong uses of the API. Each wrong one names its error, and mypy complains if that error is missing."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import assert_type

import mailq
from mailq import Job, Mail, Queue, Receipt


@mailq.job(max_attempts=5, max_running=2, rate_limit="10/s", limit_by="customer")
def export(customer: int, since: date | None = None) -> str:
    return ""


@mailq.job
async def count(table: str) -> int:
    return 0


class Resize(Job):
    timeout = timedelta(minutes=1)
    max_running = 2


@Queue.on_push
def stamp(job: mailq.PushedJob) -> None:
    job.headers["request_id"] = job.id


@Queue.around
def scope(job: mailq.CurrentJob) -> Iterator[None]:
    yield


async def right() -> None:
    assert_type(export(7), str)
    assert_type(await count("users"), int)
    assert_type(Queue.result(export.push(7, since=date.today()), timeout=10), str)
    assert_type(await Queue.aresult(await count.using(delay=60, key="k").apush("users")), int)
    assert_type(Queue.push_many(export, [{"customer": 7}], batch="b", then=(Resize, {})).skipped, int)
    result = Queue.result(Mail.to("ann@example.org").queue(expires=timedelta(hours=1)))
    assert_type(result["recipients"]["ann@example.org"]["reply"], str)
    mailq.configure(mail_host="localhost", mail_port=25, mail_templates=Path("mail"), queue_backoff=[1, 2.5])
    mailq.configure(mail_relays="main,backup", mail_backup_host="localhost")
    async with mailq.Worker({"default": 2}, grace=5):
        pass


async def wrong() -> None:
    export.push("7")  # type: ignore[arg-type]
    export.push()  # type: ignore[call-arg]
    await count.apush(tabel="users")  # type: ignore[call-arg]
    export.using(delay="soon")  # type: ignore[arg-type]
    export.using(key_until="never")  # type: ignore[arg-type]
    export.using(delay=1).push(7, since="today")  # type: ignore[arg-type]
    mailq.job(max_attemps=5)  # type: ignore[call-overload]
    await Queue.apush(Resize, dellay=1)  # type: ignore[call-arg]
    await Mail.to("ann@example.org").aqueue(dellay=1)  # type: ignore[call-arg]
    Queue.result(Mail.to("ann@example.org").queue())["recipient"]  # type: ignore[typeddict-item]
    mailq.configure(mail_prot=25)  # type: ignore[call-overload]
    mailq.configure(mail_port="smtp")  # type: ignore[call-overload]
    mailq.configure(mail_encryption="yes")  # type: ignore[call-overload]
    Queue.around(stamp)  # type: ignore[type-var]


def the_builders_steps_on_class_and_instance() -> tuple[str, int]:
    assert_type(Mail.to("a@example.org").cc(["b@example.org"]).subject("Hi"), Mail)
    job_id: str = Mail().to("a@example.org").attach(b"", name="a").queue(delay=5)
    number: int = Mail().queue()  # type: ignore[assignment]
    assert_type(Mail.subject("Hi").send(), Receipt)
    Mail.to(5)  # type: ignore[arg-type]
    Mail().subject("Hi", "again")  # type: ignore[call-arg]
    Mail().queue(dealy=5)  # type: ignore[call-arg]
    return job_id, number
