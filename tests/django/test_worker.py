import json

import pytest


@pytest.mark.parametrize(
    ("database", "pool"),
    [("sqlite", "process"), ("postgres", "process"), ("postgres", "thread"), ("mysql", "thread")],
    indirect=["database"],
)
def test_jobs_use_the_orm_and_outlive_a_dead_connection(site, smtp, database, pool):
    site.set(QUEUE_CONCURRENCY=1)
    database.run("""
        for job in (BreakConnection, Write, WriteLater):
            Queue.push(job, job.name, max_attempts=1)
    """)
    database.drain("--pool", pool)
    database.run("""
        assert (Queue.pending_count(), Queue.failed_count()) == (0, 0)
        assert sorted(note.text for note in Note.objects.all()) == ["Write", "WriteLater"]
    """)
    assert [arrival.message["Subject"] for arrival in smtp.arrivals] == ["Write"]


def test_an_async_job_that_hangs_in_its_thread_times_out_and_holds_up_no_other(project):
    project.migrate().run("""
        hung = Queue.push(Hang)
        other = Queue.push(WriteLater, "after")
        Queue.work_all()
        open("release", "w").close()
        assert "timed out" in Queue.job(hung).error
        assert Queue.job(other).result == 1
    """)


def test_manage_py_passes_on_options_output_and_status(site, project, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "missing")
    project.manage("mailq", "send", "--to", "ann@example.org", "--text", "Hi", "--settings", "settings")
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
    assert json.loads(project.manage("mailq", "status", "--json").stdout)["pending"] == 1
    assert "worker" in project.manage("mailq", "--help").stdout
    assert "Traceback" not in project.manage("mailq", "nonsense", status=2).stderr
    assert site.json("status", "--app", "mailq.django.setup")["pending"] == 1


def test_call_command_returns_to_its_caller(project):
    project.run("""
        import io, json
        from django.core.management import CommandError, call_command

        call_command("mailq", "status", "--json", stdout=(out := io.StringIO()))
        assert json.loads(out.getvalue())["pending"] == 0
        try:
            call_command("mailq", "worker", "--once", "--drain")
        except CommandError as error:
            assert error.returncode == 2
        else:
            raise AssertionError("no error")
    """)


def test_queue_app_is_imported_after_django_is_set_up(site, project):
    site.write("extra.py", "from shop.models import Note\nprint('imported')")
    site.set(QUEUE_APP="extra")
    assert "imported" in project.manage("mailq", "status").stdout


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_test_database_can_be_dropped_after_a_worker_with_conn_max_age(smtp, database):
    assert database.changes["DATABASES"]["default"]["CONN_MAX_AGE"]
    assert "Destroying test database" in database.manage("test", "shop.dropping").stderr
