"""Callers at the same moment share a transaction, and each hears only when its own job is in."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailq import StoreError
from mailq.stores.sql.group_commit import MAX_WRITERS, GroupCommit
from mailq.testing.store_contract import job
from tests.support.waiting import wait_until


@pytest.mark.parametrize("fault", [None, StoreError("disk full"), KeyboardInterrupt()])
def test_those_who_wait_share_one_write_and_its_result(fault):
    release, groups, written = threading.Event(), [], set()

    def write(records):
        groups.append(len(records))
        release.wait()
        if fault and len(records) == 10:
            raise fault
        written.update(record.id for record in records)

    def add(record):
        group.add(record)
        assert record.id in written

    group = GroupCommit(write)
    with ThreadPoolExecutor(MAX_WRITERS + 10) as threads:
        calls = [threads.submit(add, job()) for _ in range(MAX_WRITERS + 10)]
        wait_until(lambda: len(group._waiting) == 10)
        release.set()
    errors = [type(error) for call in calls if (error := call.exception())]
    if isinstance(fault, KeyboardInterrupt):  # only the thread that was interrupted; the others write again
        assert (errors, groups[MAX_WRITERS:]) == ([KeyboardInterrupt], [10, 9])
    else:
        assert (errors, groups[MAX_WRITERS:]) == ([StoreError] * 10 * bool(fault), [10])
