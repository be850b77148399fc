"""Blobs, in parts that fit any server's packets, kept for as long as a job uses them.

Nobody ever waits for a blob's lock, since an app's open transaction may hold it for long. One who can't lock a
stored blob writes another copy of it, and one who can't lock an unused blob leaves it to the sweep.
"""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

from mailq.jobs.record import new_token
from mailq.stores.sql.database import Session, select_in
from mailq.stores.sql.dialects import Dialect

PART = 512 << 10  # every part but the last has this size, and the last has less
PAGE = 500

_COPIES = "SELECT hash, copy FROM mailq_blobs WHERE hash IN ({}) AND part = 0"
_UNUSED = _COPIES + " AND (SELECT 1 FROM mailq_blob_uses WHERE mailq_blob_uses.hash = mailq_blobs.hash LIMIT 1) IS NULL"
_ONE_PART = "FROM mailq_blobs WHERE hash = ? AND copy = ? AND part = ?"


def keep(db: Session, dialect: Dialect, hashes: set[str], blobs: Mapping[str, bytes]) -> None:
    """Store those that are not there. Their uses must have been recorded."""
    missing = set(hashes)
    for hash, copy in select_in(db, _COPIES, sorted(missing)):
        if hash in missing and db.rows(f"SELECT 1 {_ONE_PART} {dialect.for_share}", (hash, copy, 0)):
            missing.remove(hash)
    for hash in sorted(missing):
        data, copy = memoryview(blobs[hash]), new_token()
        for part, at in enumerate(range(0, len(data) + 1, PART)):
            db.insert("mailq_blobs", [(hash, copy, part, data[at : at + PART])])


def read(db: Session, hash: str) -> bytes | None:
    while copies := select_in(db, _COPIES, [hash]):  # again if that copy is freed half-way through
        data = io.BytesIO()  # gives its buffer away, where joining the parts would need twice the memory
        while rows := db.rows(f"SELECT data {_ONE_PART}", (*copies[0], data.tell() // PART)):
            if data.write(rows[0][0]) < PART:
                return data.getvalue()
        if copies[0] in select_in(db, _COPIES, [hash]):
            break  # someone has deleted a part by hand
    return None


def unused(db: Session, hashes: Sequence[str]) -> list[str]:
    return sorted({hash for hash, _ in select_in(db, _UNUSED, hashes)})


def free(db: Session, dialect: Dialect, hashes: Sequence[str]) -> None:
    """Delete those that no job uses. That is asked again under the lock, which one who adds a use would hold."""
    locked = select_in(db, f"{_COPIES} {dialect.for_update}", hashes)
    still = set(unused(db, hashes))
    db.delete("mailq_blobs", ("hash", "copy"), [copy for copy in locked if copy[0] in still])


def page(db: Session, after: str) -> list[str]:
    sql = "SELECT hash FROM mailq_blobs WHERE hash > ? AND part = 0 ORDER BY hash LIMIT ?"
    return [hash for (hash,) in db.rows(sql, (after, PAGE))]
