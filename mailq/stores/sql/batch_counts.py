"""How many jobs of each batch are in each state.

A write that changes the counts inserts a row, and now and then a batch's rows are summed. With one row for each
count, every worker would wait for its lock. Claims write nothing here, so a running job is counted as waiting.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from mailq.jobs.record import BATCH, Record, State, new_token
from mailq.stores.sql.database import Row, Session, groups

_ROWS = "SELECT entry, from_state, to_state, jobs FROM mailq_batch_counts WHERE batch = ?"


def count_added(db: Session, records: Iterable[Record]) -> None:
    counts = Counter((one.batch, _counted(one.state)) for one in records)
    db.insert("mailq_batch_counts", [(batch, new_token(), "", state, n) for (batch, state), n in counts.items()])


def count_changes(db: Session, records: Sequence[Record], *, deleted: bool = False) -> None:
    """Call it before the write. The server tests the tokens and reads the old states, which saves a round trip."""
    alike = defaultdict(list)
    for one in records:
        alike[one.batch, "" if deleted else _counted(one.state), one.token].append(one.id)
    lock = db.dialect.for_update.removesuffix("SKIP LOCKED")
    for (batch, state, token), ids in alike.items():
        for marks, some in groups(ids):
            sql = f"""
                INSERT INTO mailq_batch_counts (batch, entry, from_state, to_state, jobs)
                SELECT ?, ?, state, ?, COUNT(*) FROM (
                    SELECT state FROM mailq_jobs {db.dialect.by_id} WHERE id IN ({marks}) AND token = ? {lock}
                ) AS changed GROUP BY state
            """
            db.write(sql, (batch, new_token(), state, *some, token))


def read(db: Session, batch: str) -> dict[State, int]:
    counts = _sums(db.rows(_ROWS, (batch,)))
    source = f"mailq_jobs {db.dialect.using.format('mailq_jobs_queue')}"
    running = db.rows(f"SELECT tags FROM {source} WHERE state = 'running'") if counts["waiting"] else []
    counts["running"] = min(sum(BATCH + batch in tags.split("\n") for (tags,) in running), counts["waiting"])
    counts["waiting"] -= counts["running"]
    return dict(+counts)


def compact(db: Session, batch: str) -> None:
    rows = db.rows(f"{_ROWS} {db.dialect.for_update}", (batch,))
    db.delete("mailq_batch_counts", ("batch", "entry", "from_state"), [(batch, *row[:2]) for row in rows])
    db.insert("mailq_batch_counts", [(batch, new_token(), "", state, n) for state, n in _sums(rows).items() if n])


def _sums(rows: Iterable[Row]) -> Counter[State]:
    counts: Counter[State] = Counter()
    for _, old, new, jobs in rows:
        if old:
            counts[_counted(old)] -= jobs
        if new:
            counts[new] += jobs
    return counts


def _counted(state: State) -> State:
    return "waiting" if state == "running" else state
