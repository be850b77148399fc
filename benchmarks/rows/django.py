"""Django's `send_mail`, queued in the project's SQLite database. Each backend runs in a process of its own."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks.row import SCALE, Row
from benchmarks.scratch import median_seconds
from benchmarks.workload import SENDER, Mail, make_mail

COUNT = max(20, round(2000 * SCALE))
ROUNDS = 3
BACKENDS = {  # the app, its backend, and the table that gets a row for each mail
    "mailq": ("mailq.django", "mailq.django.EmailBackend", "mailq_jobs"),
    "django-mailer": ("mailer", "mailer.backend.DbBackend", "mailer_message"),
}


def rows() -> Iterator[Row]:
    for measure, mode in (("Django send_mail, queued", "alone"), ("The same inside atomic()", "atomic")):
        rounds = [[_in_process(name, mode) for name in BACKENDS] for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        yield Row(measure, "µs", ours, "django-mailer", theirs, 1 if mode == "alone" else None, lower_is_better=True)


def _in_process(name: str, mode: str) -> float:
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        command = [sys.executable, "-m", __spec__.name, name, mode]
        return float(subprocess.check_output(command, cwd=folder, env=environment))


def _microseconds(name: str, mode: str) -> float:
    import django
    from django.conf import settings
    from django.core.mail import send_mail
    from django.core.management import call_command
    from django.db import connection, transaction

    app, backend, table = BACKENDS[name]
    options = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL", "transaction_mode": "IMMEDIATE"}
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3", "OPTIONS": options}
    settings.configure(INSTALLED_APPS=[app], DATABASES={"default": database}, EMAIL_BACKEND=backend)
    django.setup()
    call_command("migrate", verbosity=0)
    block = transaction.atomic if mode == "atomic" else nullcontext

    def send(mail: Mail) -> None:
        with block():
            send_mail(mail["subject"], mail["text"], SENDER, [mail["to"]], html_message=mail["html"])

    seconds = median_seconds(send, map(make_mail, range(COUNT)))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT COUNT(*) FROM {table}")
        assert cursor.fetchone() == (COUNT,)
    return seconds * 1e6


if __name__ == "__main__":
    print(_microseconds(*sys.argv[1:]))
