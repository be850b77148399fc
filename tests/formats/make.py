"""Makes the kept stores: `python -m tests.formats.make`. Once a version is released, its stores never change."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

import mailq
from mailq import Job, Mail, Queue
from mailq.delivery.suppression import conceal, suppress
from mailq.jobs.operations import edit
from mailq.jobs.pauses import pause
from mailq.jobs.store import Query
from mailq.runtime.app import current
from tests.backends.redis import RedisServer
from tests.formats.story import DATA, INVOICE, letter, with_file
from tests.support.programs import need
from tests.support.servers import PASSWORD, MariaDB, Postgres
from tests.support.site import Site
from tests.support.smtp import ScriptedServer

KEPT = Path(__file__).parent / "v1"
LONG_AGO = 1_577_836_800_000  # 2020, so that what is due is due on any machine's clock
REPLIES = {"refused@example.org": "550 5.7.1 not today", "deferred@example.org": "450 4.2.0 greylisted"}


class KeptJob(Job):
    def handle(self, data):
        raise AssertionError("it is to stay waiting")


def fill(url):
    smtp = ScriptedServer(lambda visit, verb, argument: REPLIES.get(argument) if verb == "RCPT" else None)
    Site(Path.cwd()).set(
        QUEUE_URL=url,
        MAIL_FROM_ADDRESS="app@sender.test",
        MAIL_HOST="127.0.0.1",
        MAIL_PORT=smtp.port,
    )
    store = current().store
    letter("done").queue(key="done")
    with_file("refused").queue(key="failed")
    letter("accepted", "deferred").queue(key="partly")
    Queue.work_all()

    letter("abandoned").queue(key="running")
    store.claim("default", "mail", 1, lease=0)
    Queue.cancel(letter("cancelled").queue())
    rich = with_file("waiting").cc("Zoë Roy <cc@example.org>").bcc("bcc@example.org").reply_to("help@example.org")
    rich = rich.html('<p>Grüße <img src="cid:logo"></p>').embed(b"GIF89a", cid="logo", name="logo.gif")
    rich.header("X-Order", "7").queue(key="waiting", priority=5)
    Mail.queue_many([letter("bulk")], key="bulk")
    letter("suppressed", "forgotten").queue(key="suppressed")
    suppress(store, ["suppressed@example.org", "forgotten@example.org"], "asked to leave")
    conceal(store, "forgotten@example.org")
    letter("paused").queue(key="paused", queue="held")
    pause(store, "held")
    Queue.push(KeptJob, DATA, key="plain", queue="imports")
    Queue.push(INVOICE, key="object")
    edit(store, Query(states=["waiting"]), lambda record, _: replace(record, due=LONG_AGO))
    edit(store, Query(states=["running"]), lambda record, _: replace(record, lease=LONG_AGO))
    letter("future").queue(key="future", at=datetime(2100, 1, 1, tzinfo=UTC))
    mailq.configure()
    smtp.close()


def dump(name, *command):
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    # Comments name the server, and older clients don't know the commands that newer dumps start with.
    (KEPT / name).write_bytes(re.sub(rb"(?m)^(--|\\(un)?restrict|/\*M?!999999).*\n|^\n", b"", text))


def main():
    shutil.rmtree(KEPT, ignore_errors=True)
    KEPT.mkdir()

    fill("sqlite:///queue.db")
    with contextlib.closing(sqlite3.connect("queue.db")) as database:
        database.execute("VACUUM")  # and closing folds the log into the file
    shutil.copyfile("queue.db", KEPT / "sqlite.db")

    fill("file://queue")
    shutil.copytree("queue", KEPT / "files", ignore=shutil.ignore_patterns("tmp", "wake"))

    with Postgres() as server:
        fill(url := server.url(server.new_database()))
        dump("postgres.sql", need("pg_dump"), "--no-owner", "--no-privileges", url)

    with MariaDB() as server:
        fill(server.url(name := server.new_database()))
        login = ["--no-defaults", "--host=127.0.0.1", f"--port={server.port}", "--user=mailq", f"--password={PASSWORD}"]
        dump("mysql.sql", need("mariadb-dump"), *login, "--hex-blob", "--skip-extended-insert", name)

    redis = RedisServer(Path.cwd())
    try:
        fill(redis.url)
        redis.client().save()
    finally:
        redis.kill()
    shutil.copyfile("dump.rdb", KEPT / "redis.rdb")


if __name__ == "__main__":
    for key in [key for key in os.environ if key.upper().startswith(("MAIL_", "QUEUE_", "MAILQ_"))]:
        del os.environ[key]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
