"""What is in the JSON files, and the index entries that lead to each."""

from __future__ import annotations

import hashlib
import re

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict

from mailq.jobs.record import Record
from mailq.jobs.store import HIGHEST_PRIORITY, claim_lane

is_id = re.compile(r"[0-9A-Za-z_-]{1,100}").fullmatch
_EPOCH = 10**15  # added to times, so that those before 1970 sort as text too
_encode = msgspec.json.encode


class ValueFile(Struct, omit_defaults=True):
    name: str
    value: str
    expires: int | None = None

    def entries(self) -> set[str]:
        expiry = [] if self.expires is None else [f"expiry\n{stamp(self.expires)}\n{self.name}"]
        return {f"value\n{self.name}", *expiry}


class _Document(Record, frozen=True, gc=False):
    data: Raw = Raw()


_documents, _raw = msgspec.json.Decoder(_Document), msgspec.json.Decoder(Raw)


def job_file(state: str, id: str) -> str:
    return f"{state}/{id}.json"


def value_file(name: str) -> str:
    return f"values/{hashlib.sha256(name.encode()).hexdigest()}.json"


def dump_job(record: Record) -> bytes:
    fields = asdict(record)
    data = b',\n  "data": %b' % record.payload if record.payload and _is_json(record.payload) else b""
    if data or record.payload is None:  # a payload that can't stand in the file as it is stays in base64
        del fields["payload"]
    return b"%b%b\n}\n" % (msgspec.json.format(_encode(fields))[:-2], data)


def _is_json(payload: bytes) -> bool:
    try:
        return len(_raw.decode(payload)) == len(payload)
    except ValueError:
        return False


def load_job(raw: bytes, id: str) -> Record:
    """Raises ValueError if this is not the file of that job."""
    raw = raw.removeprefix(b"\xef\xbb\xbf")  # as some editors save it
    fields = asdict(_documents.decode(raw))
    record = Record(**fields | {"payload": bytes(data)} if (data := fields.pop("data")) else fields)
    if record.id != id:
        raise ValueError("its name is not the id of the job in it")
    if abs(record.priority) > HIGHEST_PRIORITY or abs(record.due) >= _EPOCH or "\n" in record.queue + record.lane:
        raise ValueError("its queue, lane, priority or due time is impossible")
    if not all(map(is_id, record.blobs)):
        raise ValueError("a blob's name is not a hash")
    return record


def stamp(milliseconds: int) -> str:
    return f"{milliseconds + _EPOCH:016}"


def unstamp(text: str) -> int:
    return int(text) - _EPOCH


def rank(priority: int) -> str:
    """Sorts the higher priority first."""
    return f"{HIGHEST_PRIORITY - priority:07}"


def listing(state: str, id: str, queue: str) -> str:
    return f"{state}\n{id}\t{queue}"


def batch_prefix(batch: str, state: str) -> str:
    return f"batch\n{batch}\n{state}\n"


def moving_entries(record: Record) -> set[str]:
    """The index entries that come and go with the job's state: each is its kind and more, a line each.

    Running jobs are few, and need none to be listed."""
    id, state, batch = record.id, record.state, record.batch
    entries = set() if state == "running" else {listing(state, id, record.queue)}
    if state == "waiting":
        lane = claim_lane(record.lane, batch)
        entries.add(f"due\n{record.queue}\n{lane}\n{rank(record.priority)}\n{stamp(record.due)}\n{id}")
    if batch and state != "running":
        entries.add(batch_prefix(batch, state) + id)
    if record.ended is not None:
        entries.add(f"ended\n{stamp(record.ended)}\n{listing(state, id, record.queue)}")
    if record.key is not None and state != "cancelled":
        entries.add(f"key\n{record.key}\n{id}")
    if record.keep_until is not None:
        entries.add(f"keep\n{stamp(record.keep_until)}\n{id}")
    if record.payload is not None and record.keeps_content:
        entries.update(f"blob\n{hash}\n{id}" for hash in record.blobs)
    return entries


def entries(record: Record) -> set[str]:
    return moving_entries(record) | {f"tag\n{tag}\n{record.id}" for tag in record.tags}


def id_in(entry: str) -> str:
    return entry.rpartition("\n")[2].partition("\t")[0]
