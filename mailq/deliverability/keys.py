"""The policy of `queue(key=)` for when another job holds the key."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from mailq.deliverability.scrub import LOST_A_RECIPIENT
from mailq.delivery.new_job import JOB_NAME, tagged_recipients
from mailq.delivery.progress import Progress, Recipient, load_progress
from mailq.errors import InvalidMail, StoreError
from mailq.jobs.operations import edit, payload_of
from mailq.jobs.record import Record, new_token
from mailq.jobs.store import Query, Store
from mailq.message.model import Message, load_message
from mailq.stores.sql.key_holder import find_holder, replace_holder
from mailq.stores.sql.store import SqlStore

TRIES = 10


class MailKey:
    """The `KeyPolicy` of one mail."""

    def __init__(self, store: Store, message: Message) -> None:
        self._store, self._message = store, message

    def replaces(self, holder: Record) -> bool:
        theirs = set(tagged_recipients(holder))
        comparable = holder.name == JOB_NAME and theirs and LOST_A_RECIPIENT not in holder.tags
        if not comparable or theirs == {address.lower() for address in self._message.recipients()}:
            return False
        if holder.state not in ("failed", "cancelled"):
            advice = "cancel that job first, or " * (holder.state == "waiting")
            raise InvalidMail(
                f"this key belongs to job {holder.id}, a mail to other recipients that is {holder.state};"
                f" {advice}give this mail a key of its own"
            )
        return True

    def resolve(self, record: Record, blobs: Mapping[str, bytes], holder_id: str, connection: object) -> str:
        replaced = None
        for _ in range(TRIES):
            holder = self._find(holder_id, record.key or "", connection)
            if holder and self.replaces(holder):
                replaced, record = holder, _skipping_copies(record, self._message, holder)
            elif holder and holder.key:
                return holder.id
            job_id = self._replace(holder, record, blobs, connection) if holder and holder.key else None
            holder_id = job_id or self._store.add([record], blobs, connection)[0]
            if holder_id == record.id:
                return holder_id
            if replaced and connection is None:
                self._tell_of_copies(holder_id, replaced)
        raise StoreError(
            "the job that holds this key keeps changing, or changed after your transaction began; try again"
        )

    def _find(self, job_id: str, key: str, connection: object) -> Record | None:
        if isinstance(self._store, SqlStore):
            return find_holder(self._store, job_id, key, connection)
        return next(iter(self._store.find(Query(ids=[job_id]))), None)

    def _replace(self, holder: Record, record: Record, blobs: Mapping[str, bytes], connection: object) -> str | None:
        """None if the record has yet to be added."""
        cancelled = replace(holder, state="cancelled", ended=self._store.now())
        if isinstance(self._store, SqlStore):
            return replace_holder(self._store, cancelled, record, blobs, connection)
        self._store.update([cancelled], new_token(), durable=True)
        return None

    def _tell_of_copies(self, job_id: str, replaced: Record) -> None:
        """Without transactions the key is free for a moment, and a call that takes it then sees no repeat."""

        def change(rival: Record, now: int) -> Record | None:
            payload = rival.result is None and payload_of(self._store, rival)
            marked = _skipping_copies(rival, load_message(payload), replaced) if payload else rival
            return None if marked is rival else marked

        edit(self._store, Query(ids=[job_id], states=["waiting"], name=JOB_NAME, payloads=True), change)


def _skipping_copies(record: Record, message: Message, replaced: Record) -> Record:
    """With a result which says who has a copy already, so that they get no second."""
    earlier = load_progress(replaced.result).having("accepted", "complained") if replaced.result else {}
    copies = {address.lower(): Recipient("accepted", reply) for address, reply in earlier.items()}
    if copies.keys().isdisjoint(map(str.lower, message.recipients())):
        return record
    recipients = {to: copies.get(to.lower(), Recipient("waiting", "")) for to in message.recipients()}
    return replace(record, result=Progress(message.message_id, recipients).dump())
