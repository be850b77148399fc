import pytest

ROLLBACKS = """
    from asgiref.sync import async_to_sync

    def queue_all(name):
        send_mail(name, "x", None, ["django@example.org"])
        mail = Mail.subject(name).text("x").attach(name.encode(), "name.txt")
        ids = [mail.to("one@example.org").queue(), *Mail.queue_many([mail.to("many@example.org")])]
        return [*ids, async_to_sync(mail.to("async@example.org").aqueue)(), Queue.push(Write, name)]

    with suppress(KeyError), transaction.atomic():
        Note.objects.create(text="first")
        queue_all("rolled back")
        raise KeyError
    with transaction.atomic():
        Note.objects.create(text="second")
        ids = queue_all("kept")
        with suppress(KeyError), transaction.atomic():
            queue_all("savepoint")
            raise KeyError
        assert Queue.pending_count() == 0
    assert Queue.pending_count() == 5
    assert [Queue.job(job_id).state for job_id in ids] == ["waiting"] * 4
    assert [note.text for note in Note.objects.all()] == ["second"]
    Queue.work_all()
"""


def subjects(smtp):
    return [arrival.message["Subject"] for arrival in smtp.arrivals]


def test_what_is_queued_in_atomic_shares_its_fate(smtp, database):
    database.run(ROLLBACKS)
    assert subjects(smtp) == ["kept"] * 5


@pytest.mark.parametrize("url", ["sqlite:///other.sqlite3", "sqlite:///./db.sqlite3", "file://queue"])
def test_also_when_queue_url_names_the_store(site, smtp, project, url):
    site.set(QUEUE_URL=url)
    project.migrate().run(ROLLBACKS)
    assert subjects(smtp) == ["kept"] * 5


def test_the_job_is_in_the_commit_itself(smtp, database):
    database.run("""
        import os

        with transaction.atomic():
            transaction.on_commit(lambda: os._exit(0))
            send_mail("kept", "x", None, ["ann@example.org"])
        raise SystemExit("the process outlived its commit")
    """)
    database.drain()
    assert subjects(smtp) == ["kept"]


def test_a_transaction_on_another_database_or_by_hand_counts_too(smtp, project):
    sqlite = {"ENGINE": "django.db.backends.sqlite3"}
    project.set(DATABASES={"default": sqlite | {"NAME": "db.sqlite3"}, "other": sqlite | {"NAME": "other.sqlite3"}})
    project.migrate().run("""
        with suppress(KeyError), transaction.atomic(using="other"):
            send_mail("other", "x", None, ["ann@example.org"])
            raise KeyError
        transaction.set_autocommit(False)
        send_mail("by hand", "x", None, ["ann@example.org"])
        transaction.rollback()
        send_mail("kept", "x", None, ["ann@example.org"])
        transaction.commit()
        transaction.set_autocommit(True)
        Queue.work_all()
    """)
    assert subjects(smtp) == ["kept"]


def test_on_sqlite_a_busy_worker_fails_none_of_the_apps_transactions(site, smtp, project):
    project.migrate().run("")
    worker = site.start_python("manage.py", "mailq", "worker")
    worker.wait_for("worker started")
    project.run("""
        for number in range(50):
            with transaction.atomic():
                Note.objects.create(text=Note.objects.count())
                send_mail("Hi", "x", None, [f"{number}@example.org"])
    """)
    smtp.wait_for(50)
    assert worker.stop() == 0
    assert len(set(smtp.recipients)) == len(smtp.recipients) == 50


def test_on_sqlite_no_worker_can_come_between_a_transactions_read_and_its_write(project):
    project.migrate().run("""
        import sqlite3

        worker = sqlite3.connect("db.sqlite3", timeout=0, isolation_level=None)
        with transaction.atomic():
            count = Note.objects.count()
            with suppress(sqlite3.OperationalError):
                worker.execute("BEGIN IMMEDIATE")
            Note.objects.create(text=count)
    """)
