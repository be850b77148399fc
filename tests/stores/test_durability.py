"""A job is on disk when `queue()` returns. The file store's power cuts are in test_files_crash.py."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import mailq
from mailq import Mail, Queue, StoreError
from tests.support.programs import need

MAIL = Mail.to("ann@example.org").text("Hello")
START = """
import os, shutil
from mailq import Mail
from mailq.runtime.app import current

mail, disk = Mail.to("ann@example.org").text("Hello"), os.environ["DISK"]

def flushes():
    with open(f"{disk}/flushes") as names:
        return names.read().split()
"""

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD, /proc and fdatasync")


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "disk.so"
    subprocess.run([need("cc"), "-shared", "-fPIC", "-o", library, Path(__file__).with_name("disk.c")], check=True)
    return library


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def run(site, shim, disk):
    """Runs a script whose flushes go to `disk`, and which never closes the store. Returns the words it printed."""

    def run(script):
        environment = os.environ | {"LD_PRELOAD": str(shim), "DISK": str(disk)}
        return site.python("-uc", f"{START}{textwrap.dedent(script)}\nos._exit(0)", env=environment).stdout.split()

    return run


def states(disk):
    with closing(sqlite3.connect(disk / "mailq.sqlite3")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return dict(connection.execute("SELECT id, state FROM mailq_jobs"))


@linux
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite_loses_nothing_to_a_power_cut_after_any_call(site, run, journal):
    if journal == "delete":
        with closing(sqlite3.connect("mailq.sqlite3")) as app:
            app.execute("CREATE TABLE orders (id)")
    ids = run("""
        for n in range(12):  # through a checkpoint, and into the log's second round
            print(mail.attach(os.urandom(500_000), name="a.bin").queue())
            shutil.copytree(disk, f"cut{n}")
    """)
    assert len(ids) == 12
    for n in range(12):
        assert set(states(site.home / f"cut{n}")) == set(ids[: n + 1])


@linux
def test_sqlite_loses_nothing_to_a_power_cut_after_the_log_is_removed(run, disk):
    ids = run("""
        print(mail.queue())
        current().store.close()
        os.fsync(os.open(".", os.O_RDONLY))  # the system may write the removal at any time
    """)
    assert not (disk / "mailq.sqlite3-wal").exists()
    assert list(states(disk)) == ids


@linux
def test_a_repeated_key_flushes_the_job_of_a_process_that_died_before_its_own_flush(run, disk):
    run("""
        mail.queue()
        os.fdatasync = lambda file: os._exit(0)
        mail.queue(key="once")
    """)
    shutil.copytree(disk, disk.with_name("before"))
    (repeated,) = run("""
        print(mail.queue(key="once"))
        assert sum(current().store.counts().values()) == 2
    """)
    assert (repeated in states(disk.with_name("before")), repeated in states(disk)) == (False, True)


@linux
def test_a_queue_costs_one_flush_and_claims_share_one(run, disk):
    run("""
        def cost(call):
            before = len(flushes())
            call()
            return flushes()[before:]

        store, one = current().store, ["mailq.sqlite3-wal"]
        mail.queue(key="first")
        assert [cost(mail.queue) for _ in range(20)] == [one] * 20
        assert cost(lambda: mail.queue(key="first")) == one
        assert cost(lambda: Mail.queue_many([mail] * 200)) == one
        assert cost(lambda: [store.claim("default", "mail", 1, 60_000) for _ in range(5)]) == []
        assert [cost(store.sync), cost(store.sync)] == [one, []]
    """)
    assert list(states(disk).values()).count("running") == 5


@linux
def test_threads_and_other_processes_do_not_wait_for_each_others_flushes(site, monkeypatch):
    def other_process():
        site.python("-c", "import mailq; mailq.Mail.to('bo@example.org').text('Hello').queue()")

    MAIL.queue()
    flushing, flush = threading.Barrier(16, action=other_process, timeout=60), os.fdatasync
    monkeypatch.setattr(os, "fdatasync", lambda file: (flushing.wait(), flush(file)))
    with ThreadPoolExecutor(16) as threads:
        assert len(set(threads.map(lambda _: MAIL.queue(), range(16)))) == 16
    assert Queue.pending_count() == 18


@linux
def test_a_flush_that_fails_is_an_error(monkeypatch):
    def fail(file):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fdatasync", fail)
    with pytest.raises(StoreError, match="Input/output error"):
        MAIL.queue()


@pytest.mark.parametrize("kind", ["postgres", "mysql", "redis"])
def test_a_server_that_is_killed_straight_after_the_call_has_the_job(request, site, kind):
    site.set(QUEUE_URL=request.getfixturevalue(f"{kind}_url"))
    server = request.getfixturevalue(f"{kind}_server")
    Queue.pending_count()
    for call in (lambda: [MAIL.queue()], lambda: Mail.queue_many([MAIL.attach(b"%PDF", name="a.pdf")] * 3)):
        if kind == "postgres":  # or it might write a commit that did not wait, before the kill
            ((writer,),) = server.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
            os.kill(writer, signal.SIGSTOP)
        try:
            ids = call()
        finally:
            server.kill()
            server.start()
        assert all(map(Queue.job, ids))
    mailq.configure()
