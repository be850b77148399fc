"""Turns a finished message into a job. Light to import, since every producer needs it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from mailq.jobs.definition import MAIL_JOB
from mailq.jobs.enqueue import NewJob
from mailq.jobs.record import Record, storable
from mailq.message.address import Address
from mailq.message.model import Message
from mailq.message.text import original_of

JOB_NAME = MAIL_JOB
LANE = "mail"
METADATA = "mailq.metadata"  # the job's header that keeps it when the content has gone

_with_originals = msgspec.json.Encoder(enc_hook=original_of)


def is_mail(lane: str) -> bool:
    return lane.startswith(LANE)


def relay_of(lane: str) -> str:
    """The relay that the lane's mail names, or nothing for the usual ones."""
    return lane.partition("#")[0].partition(":")[2]


def circuit_of(lane: str) -> str:
    """The circuit on which the lane's mail is held, if any."""
    return lane.partition("#")[2]


def held_lane(lane: str, circuit: str) -> str:
    """With no circuit, the lane in which it started."""
    return lane.partition("#")[0] + (circuit and f"#{circuit}")


def recipient_tag(email: str) -> str:
    return "to:" + email.lower()


def tagged_recipients(record: Record) -> list[str]:
    """In lower case. They outlast the payload."""
    return [tag[3:] for tag in record.tags if tag.startswith("to:")]


def list_of(record: Record) -> str:
    """The mailing list that the mail is on, if any."""
    return next((tag[5:] for tag in record.tags if tag.startswith("list:")), "")


def metadata_of(record: Record) -> dict[str, Any]:
    return dict(msgspec.json.decode(record.headers).get(METADATA, {})) if record.headers else {}


def subject_tag(subject: str) -> str:
    return "subject:" + storable(subject.strip().lower(), 60)


def message_id_tag(message_id: str) -> str:
    """Only for an id that the caller chose; mailq's own are `<JOB_ID@domain>`."""
    return "id:" + message_id[:250]


def new_mail_job(job_id: str, message: Message, payload: bytes, blobs: Mapping[str, bytes]) -> NewJob:
    tags = [*map(recipient_tag, message.recipients()), subject_tag(message.subject)]
    if job_id not in message.message_id:
        tags.append(message_id_tag(message.message_id))
    if message.mailing_list:
        tags.append("list:" + message.mailing_list)
    return NewJob(
        id=job_id,
        name=JOB_NAME,
        payload=payload,
        lane=f"{LANE}:{message.via}" if message.via else LANE,
        label=storable(message.subject, 200),
        tags=tuple(tags),
        blobs=blobs,
        headers={METADATA: message.metadata} if message.metadata else {},
        dedup_bytes=lambda: _dedup_bytes(message),
    )


def _dedup_bytes(message: Message) -> bytes:
    """Stored keys hold a hash of this, so changing it would make a rerun queue everyone again."""

    def lower(addresses: tuple[Address, ...]) -> tuple[Address, ...]:
        return tuple([Address(address.email.lower(), address.name) for address in addresses])

    to, cc, bcc = lower(message.to), lower(message.cc), lower(message.bcc)
    same = replace(message, message_id="", redirect_to=(), metadata={}, keep=True, to=to, cc=cc, bcc=bcc)
    return _with_originals.encode(same)
