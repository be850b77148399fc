"""Acts on a bounce or a complaint, if it is about a mail of ours and names one of its recipients."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import DecodeError
from msgspec.structs import replace

from mailq.deliverability.bounces.reports import Report, ReportedRecipient
from mailq.deliverability.scrub import LOST_A_RECIPIENT
from mailq.deliverability.waiting import poll_briefly
from mailq.delivery.new_job import is_mail, message_id_tag, recipient_tag, tagged_recipients
from mailq.delivery.progress import Progress, Recipient, Status, load_progress
from mailq.delivery.suppression import suppress
from mailq.errors import StoreError
from mailq.jobs.record import Record, new_token, storable
from mailq.jobs.store import Query, Store

COMPLAINTS = ("abuse", "fraud", "opt-out")
MAX_RECIPIENTS = 2000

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
        return [BounceResult("a mail that is no bounce or complaint that mailq can read", "nothing done")]
    if not report.recipients:
        return [BounceResult(f"a {report.kind} report that names no recipient", "nothing done")]
    if len(report.recipients) > MAX_RECIPIENTS:
        return [BounceResult(f"a {report.kind} report", f"nothing done: it names over {MAX_RECIPIENTS:,} recipients")]
    records = [record for record in _by_own_id(store, report.message_ids) if is_mail(record.lane)]
    return [_act(store, report, reported, records) for reported in report.recipients]


def _act(store: Store, report: Report, reported: ReportedRecipient, records: list[Record]) -> BounceResult:
    complaint = report.kind == "complaint"
    words = f"complaint ({reported.action})" if complaint else storable(_words(reported), 500)
    read = f"{reported.address or 'unnamed recipient'}: {words if complaint else f'{reported.action} {words}'}".strip()

    def nothing(why: str) -> BounceResult:
        return BounceResult(read, f"nothing done: {why}", reported.address)

    if reported.action not in (COMPLAINTS if complaint else ("failed",)):
        return nothing("that is no complaint about the mail" if complaint else "only a failure is a bounce")
    if not report.message_ids:
        return nothing("the report does not say which mail it is about")
    records = records or _by_relays_id(store, report.message_ids[0], reported)
    if not records:
        return nothing(f"{report.message_ids[0]} is no mail of ours, or is no longer on record")
    found = ((record, address) for record in records if (address := _recipient(record, reported, complaint)))
    record, address = next(found, (None, ""))
    if not record:
        return nothing(
            f"job {records[0].id} was not sent to that address" if reported.address else "it hides who sent it"
        )
    status = Recipient("complained" if complaint else "bounced", words)
    # Release 0.1.0 did not record whether a mail had an unsubscribe link, so the quoted headers count too.
    known = _progress_of(record).unsubscribable
    narrow = complaint and (report.unsubscribable if known is None else known)
    reason = words if complaint else f"no such mailbox: {words}" if reported.proves_no_mailbox() else ""
    if obstacle := _mark(store, record.id, address, status, reason, narrow):
        return nothing(f"job {record.id} {obstacle}")
    result = "suppressed" if reason else "not suppressed: no proof that the mailbox does not exist"
    result += " for mail with an unsubscribe link" * narrow
    return BounceResult(read, f"marked on job {record.id}; {result}", address, record.id, True, bool(reason))


def _words(reported: ReportedRecipient) -> str:
    return (
        reported.diagnostic
        if reported.status in reported.diagnostic
        else f"{reported.status} {reported.diagnostic}".strip()
    )


def _by_own_id(store: Store, message_ids: list[str]) -> Iterator[Record]:
    for message_id in message_ids[:5]:
        if own := _OWN_ID.match(message_id):
            yield from store.find(Query(ids=[own[1]]))
        yield from store.find(Query(tag=message_id_tag(message_id)))


def _by_relays_id(store: Store, message_id: str, reported: ReportedRecipient) -> list[Record]:
    """Some relays put their own Message-ID in place of ours, and give it in their reply."""
    theirs = message_id[1:].rpartition("@")[0]
    if len(theirs) < 20 or not reported.address:  # a short one could be guessed
        return []
    records = store.find(Query(tag=recipient_tag(reported.address[:254]), limit=200))
    accepted = {record.id: _progress_of(record).having("accepted") for record in records}
    return [one for one in records if theirs in re.split(r"[\s<>@=]+", " ".join(accepted.get(one.id, {}).values()))]


def _recipient(record: Record, reported: ReportedRecipient, complaint: bool) -> str:
    recipients = tagged_recipients(record)
    named = [address for address in (reported.address, reported.final) if address in recipients]
    # Providers hide who complained, but a mail to one person leaves no doubt.
    alone = len(recipients) == 1 and LOST_A_RECIPIENT not in record.tags
    return named[0] if named else recipients[0] if complaint and alone else ""


def _progress_of(record: Record | None) -> Progress:
    """Empty unless it is a mail that has been tried, and whose result can be read."""
    with contextlib.suppress(DecodeError, RecursionError):
        if record and record.result and is_mail(record.lane):
            return load_progress(record.result)
    return Progress("", {})


def _mark(store: Store, job_id: str, email: str, result: Recipient, reason: str, only_unsubscribable: bool) -> str:
    """Record the result and, given a reason, suppress. Returns what stood in the way, if anything did."""
    for _ in poll_briefly():
        record = next(iter(store.find(Query(ids=[job_id]))), None)
        if record and record.state == "running":  # a write now would make the store refuse its worker's result
            continue
        progress = _progress_of(record)
        address = next((to for to in progress.having(*_HAS_COPY) if to.lower() == email), None)
        if not record or not address:
            return "has not been delivered to that address"
        if progress.recipients[address].status in (result.status, "complained"):  # a person may have lifted it since
            return "already has that on record"
        if reason:
            suppress(store, address, reason, only_unsubscribable)
        progress.recipients[address] = result
        if not store.update([replace(record, result=progress.dump())], new_token(), durable=True):
            return ""
    raise StoreError(f"job {job_id} is still running; read this report again later")
