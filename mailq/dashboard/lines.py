"""A record in a few words, for a list."""

from __future__ import annotations

from typing import NamedTuple

from mailq.delivery.new_job import JOB_NAME, tagged_recipients
from mailq.delivery.progress import Recipient, load_progress
from mailq.jobs.record import Record


class Line(NamedTuple):
    title: str
    recipients: list[str]
    remark: str


def line(record: Record) -> Line:
    title = record.label or ("(no subject)" if record.name == JOB_NAME else record.name)
    remark = "" if record.state == "cancelled" else record.error or ""
    if record.state == "done" and not remark:  # done does not say that everyone has it
        missed = [f"{address}: {one.status}" for address, one in fates(record).items() if one.status != "accepted"]
        remark = "; ".join(missed[:5]) if record.result else ""
    return Line(title, tagged_recipients(record), remark[:200])


def fates(record: Record) -> dict[str, Recipient]:
    if record.name == JOB_NAME and record.result:
        return load_progress(record.result).recipients
    return dict.fromkeys(tagged_recipients(record), Recipient("waiting", ""))
