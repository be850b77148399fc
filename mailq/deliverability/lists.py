"""What a reader can do with an unsubscribe link: leave the list, and undo that."""

from __future__ import annotations

from mailq.deliverability.events.model import ReportedEvent
from mailq.deliverability.events.report import report
from mailq.delivery.links import Link
from mailq.delivery.suppression import Suppression, lift, look_up, suppress
from mailq.jobs.store import Store

REASON = "used the unsubscribe link"


def entry_of(store: Store, link: Link) -> Suppression | None:
    """None while the reader is on the list."""
    return look_up(store, [link.address], link.mailing_list).get(link.address.lower())


def unsubscribe(store: Store, link: Link) -> None:
    """Safe to repeat."""
    if not entry_of(store, link):  # a person who was forgotten is listed by a hash, and must not be named again
        suppress(store, link.address, REASON, mailing_list=link.mailing_list, by_link=True)
    # Also on a repeat, in case the first call broke off here. The entry's time makes it the same event.
    if (entry := entry_of(store, link)) and entry.by_link:
        event = ReportedEvent(
            "unsubscribed", link.address, job_id=link.job_id, reason=REASON, at=entry.at, mailing_list=link.mailing_list
        )
        report(store, [event])


def undo(store: Store, link: Link) -> None:
    """An entry that the app or an operator made stays."""
    lift(store, link.address, link.mailing_list, only_by_link=True)
