"""Fills a store of each kind, and keeps a copy of it in the folder of its format."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from mailq.jobs.store import FORMAT
from tests.backends.redis import RedisServer
from tests.support.programs import need
from tests.support.servers import PASSWORD, MariaDB, Postgres

LONG_AGO = 1_577_836_800_000  # 2020, so that what is due is due on any machine's clock


def dump(path, *command):
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    # Comments name the server, and older clients don't know the commands that newer dumps start with.
    path.write_bytes(re.sub(rb"(?m)^(--|\\(un)?restrict|/\*M?!999999).*\n|^\n", b"", text))


def fill_each(fill, folder):
    fill("sqlite:///queue.db")
    with contextlib.closing(sqlite3.connect("queue.db")) as database:
        database.execute("VACUUM")  # and closing folds the log into the file
    shutil.copyfile("queue.db", folder / "sqlite.db")

    fill("file://queue")
    shutil.copytree("queue", folder / "files", ignore=shutil.ignore_patterns("tmp", "wake"))

    with Postgres() as server:
        fill(url := server.url(server.new_database()))
        dump(folder / "postgres.sql", need("pg_dump"), "--no-owner", "--no-privileges", url)

    with MariaDB() as server:
        fill(server.url(name := server.new_database()))
        login = ["--no-defaults", "--host=127.0.0.1", f"--port={server.port}", "--user=mailq", f"--password={PASSWORD}"]
        dump(folder / "mysql.sql", need("mariadb-dump"), *login, "--hex-blob", "--skip-extended-insert", name)

    redis = RedisServer(Path.cwd(), "--appendonly", "yes")
    try:
        fill(redis.url)
        redis.client().save()
    finally:
        redis.kill()
    shutil.copyfile("dump.rdb", folder / "redis.rdb")


def keep(version, fill):
    """`fill(url)` writes to one store."""
    folder = Path(__file__).parent / f"v{version}"
    if version != FORMAT:
        sys.exit(f"this mailq writes format {FORMAT}, so it can't make stores of format {version}")
    if folder.exists():
        sys.exit(f"{folder} exists. Delete it first, but only if no release has this format")
    folder.mkdir()
    for key in [key for key in os.environ if key.upper().startswith(("MAIL_", "QUEUE_", "MAILQ_"))]:
        del os.environ[key]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        fill_each(fill, folder)
