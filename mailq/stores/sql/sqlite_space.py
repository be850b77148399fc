"""The unused room in a SQLite file: gives it back to the file system, and clears it of deleted data."""

from __future__ import annotations

from mailq.stores.sql.database import Session
from mailq.stores.sql.sqlite_connection import Connection

SLACK = 4 << 20  # bytes of free pages that stay for new jobs; a tenth of the file, if that is more
STEP = 4 << 20  # bytes given back at a time
REWRITE_LIMIT = 64 << 20  # bytes in use, up to which rewriting the whole file is brief
_INCREMENTAL = 2
TABLES_WITH_CONTENT = ("mailq_jobs", "mailq_job_extras", "mailq_tags", "mailq_payloads", "mailq_blobs", "mailq_values")


def next_step(db: Connection) -> str | None:
    """The statements that give some room back under a brief lock. None if there is too little, or no way."""
    page = db.pragma("page_size")
    size, free = db.pragma("page_count") * page, db.pragma("freelist_count") * page
    if free <= max(SLACK, size // 10):
        return None
    if size - free <= min(REWRITE_LIMIT, free) and not _has_other_tables(db):
        # It takes as long as there is data in use, and is the only way for a file of 0.1.0's to become incremental.
        return "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = MEMORY; VACUUM; PRAGMA temp_store = DEFAULT"
    return f"PRAGMA incremental_vacuum({STEP // page})" if db.pragma("auto_vacuum") == _INCREMENTAL else None


def rewrite(table: str, db: Session) -> None:
    """`secure_delete` overwrites a row, but not the copies that it left when SQLite moved it from page to page.

    Emptying the table overwrites all of its pages. Unlike VACUUM, that leaves an app's own tables alone.
    """
    db.rows(f"CREATE TEMP TABLE mailq_copy AS SELECT * FROM {table}")
    db.rows(f"DELETE FROM {table}")
    db.rows(f"INSERT INTO {table} SELECT * FROM mailq_copy")
    db.rows("DROP TABLE mailq_copy")


def _has_other_tables(db: Connection) -> bool:
    return bool(db.rows("SELECT 1 FROM sqlite_master WHERE tbl_name NOT GLOB 'mailq_*' AND name NOT GLOB 'sqlite_*'"))
