"""Acts on a bounce or a complaint, if it is about a mail of ours and names one of its recipients."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mailq.deliverability.bounces.classify import is_hard_bounce
from mailq.deliverability.bounces.reports import Report, ReportedRecipient
from mailq.deliverability.scrub import LOST_A_RECIPIENT
from mailq.deliverability.waiting import poll_briefly
from mailq.delivery.new_job import JOB_NAME, message_id_tag, recipient_tag, tagged_recipients
from mailq.delivery.progress import Progress, Recipient, Status, load_progress
from mailq.delivery.suppression import suppress
from mailq.errors import StoreError
from mailq.jobs.record import Record, new_token, storable
from mailq.jobs.store import Query, Store

COMPLAINTS = ("abuse", "fraud", "opt-out")
MAX_NOTICES = 2000

_OWN_ID = re.compile(r"<([0-9a-f]{32})@")
_HAS_COPY: tuple[Status, ...] = ("accepted", "unknown", "bounced", "complained")  # or may have


class BounceResult(NamedTuple):
    """What was read about one recipient, and what came of it."""

    read: str
    result: str
    address: str = ""
    job_id: str = ""
    marked: bool = False
    suppressed: bool = False


def act_on(store: Store, report: Report) -> list[BounceResult]:
    """Safe to repeat. Raises `StoreError` if it should be."""
    if report.kind == "auto-reply":
        return [BounceResult("an automatic reply", "nothing done")]
    if report.kind == "other":
        return [BounceResult("a mail that holds no standard bounce or complaint report", "nothing done")]
    if not report.notices:
        return [BounceResult(f"a {report.kind} report that names no recipient", "nothing done")]
    if len(report.notices) > MAX_NOTICES:
        return [BounceResult(f"a {report.kind} report", f"nothing done: it names over {MAX_NOTICES:,} recipients")]
    records = list(_by_own_id(store, report.message_ids))
    return [_act(store, report, notice, records) for notice in report.notices]


def _act(store: Store, report: Report, notice: ReportedRecipient, records: list[Record]) -> BounceResult:
    complaint = report.kind == "complaint"
    words = f"complaint ({notice.action})" if complaint else storable(_words(notice), 500)
    read = f"{notice.address or 'unnamed recipient'}: {words if complaint else f'{notice.action} {words}'}".strip()

    def nothing(why: str) -> BounceResult:
        return BounceResult(read, f"nothing done: {why}", notice.address)

    if notice.action not in (COMPLAINTS if complaint else ("failed",)):
        return nothing("that is no complaint about the mail" if complaint else "only a failure is a bounce")
    if not report.message_ids:
        return nothing("the report does not say which mail it is about")
    records = records or _by_relays_id(store, report.message_ids[0], notice)
    if not records:
        return nothing(f"{report.message_ids[0]} is no mail of ours, or is no longer on record")
    found = ((record, address) for record in records if (address := _recipient(record, notice, complaint)))
    record, address = next(found, (None, ""))
    if not record:
        return nothing(
            f"job {records[0].id} was not sent to that address" if notice.address else "it hides who sent it"
        )
    status = Recipient("complained" if complaint else "bounced", words)
    # Where an alias leads to a dead mailbox, the alias itself may still reach others.
    dead = not complaint and notice.final in ("", address) and is_hard_bounce(notice.diagnostic, notice.status)
    reason = words if complaint else f"no such mailbox: {words}" if dead else ""
    if obstacle := _mark(store, record.id, address, status, reason):
        return nothing(f"job {record.id} {obstacle}")
    result = "suppressed" if reason else "not suppressed: no proof that the mailbox does not exist"
    return BounceResult(read, f"marked on job {record.id}; {result}", address, record.id, True, bool(reason))


def _words(notice: ReportedRecipient) -> str:
    return notice.diagnostic if notice.status in notice.diagnostic else f"{notice.status} {notice.diagnostic}".strip()


def _by_own_id(store: Store, message_ids: list[str]) -> Iterator[Record]:
    for message_id in message_ids[:5]:
        if own := _OWN_ID.match(message_id):
            yield from store.find(Query(ids=[own[1]], name=JOB_NAME))
        yield from store.find(Query(tag=message_id_tag(message_id), name=JOB_NAME))


def _by_relays_id(store: Store, message_id: str, notice: ReportedRecipient) -> list[Record]:
    """Some relays put their own Message-ID in place of ours, and give it in their reply."""
    theirs = message_id[1:].rpartition("@")[0]
    if len(theirs) < 20 or not notice.address:  # a short one could be guessed
        return []
    records = store.find(Query(tag=recipient_tag(notice.address[:254]), name=JOB_NAME, limit=200))
    accepted = {record.id: load_progress(record.result).having("accepted") for record in records if record.result}
    return [one for one in records if theirs in re.split(r"[\s<>@=]+", " ".join(accepted.get(one.id, {}).values()))]


def _recipient(record: Record, notice: ReportedRecipient, complaint: bool) -> str:
    recipients = tagged_recipients(record)
    named = [address for address in (notice.address, notice.final) if address in recipients]
    # Providers hide who complained, but a mail to one person leaves no doubt.
    alone = len(recipients) == 1 and LOST_A_RECIPIENT not in record.tags
    return named[0] if named else recipients[0] if complaint and alone else ""


def _mark(store: Store, job_id: str, email: str, result: Recipient, reason: str) -> str:
    """Record the fate and, given a reason, suppress. Returns what stood in the way, if anything did."""
    for _ in poll_briefly():
        record = next(iter(store.find(Query(ids=[job_id]))), None)
        if record and record.state == "running":  # a write now would make the store refuse its worker's result
            continue
        progress = load_progress(record.result) if record and record.result else Progress("", {})
        address = next((to for to in progress.having(*_HAS_COPY) if to.lower() == email), None)
        if not record or not address:
            return "has not been delivered to that address"
        if progress.recipients[address].status in (result.status, "complained"):  # a person may have lifted it since
            return "already has that on record"
        if reason:
            suppress(store, address, reason)
        progress.recipients[address] = result
        if not store.update([replace(record, result=progress.dump())], new_token(), durable=True):
            return ""
    raise StoreError(f"job {job_id} is still running; read this report again later")
