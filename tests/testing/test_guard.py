"""Under pytest, a test that lacks `outbox` reaches no real relay or store."""

import re

import pytest

TESTS = """
import multiprocessing, subprocess, sys
import pytest
import mailq
from mailq import ConfigError, Job, Mail, Queue

def mail(name):
    return Mail.to(f"{name}@example.org").subject("Hi")

def refused():
    return pytest.raises(ConfigError, match="`outbox`.*mark.mailq_live.*mailq_live = true")

class Add(Job):
    def handle(self, data):
        return data + 1

with refused():
    mail("collection").send()

@pytest.fixture
def temporary(tmp_path):
    yield lambda **more: mailq.configure(queue_url=f"sqlite:///{tmp_path}/queue.db", **more)
    mailq.configure()

@pytest.mark.mailq_live
def test_marked():
    mail("marked").send()
    mail("marked").queue()

def test_what_a_marked_test_opened_is_barred_again():
    for call in (mail("x").send, mail("x").via("default").send, mail("x").queue, Queue.pending_count, Queue.work_all):
        with refused():
            call()

def test_a_store_on_a_server():
    mailq.configure(queue_url="redis://127.0.0.1:1/0")
    with refused():
        Queue.push(Add, 1)
    mailq.configure()

def test_outbox(outbox):
    mail("x").send()
    mail("x").queue()
    assert outbox.run() == 1

def test_the_log_driver():
    mailq.configure(mail_driver="log", mail_rate="9/s")
    assert mail("x").send().accepted
    mailq.configure()

def test_jobs_and_logged_mail_in_a_temporary_store(temporary):
    temporary(mail_quiet_driver="log")
    ids = Queue.push(Add, 1), mail("x").via("quiet").queue()
    Queue.work_all()
    assert [Queue.job(one).state for one in ids] == ["done", "done"]

def test_fails_for_a_workers_mail(temporary):
    temporary()
    mail("x").queue()
    Queue.work_all()

def test_child_processes():
    script = "from mailq import Mail; Mail.to('spawned@example.org').subject('Hi').send()"
    subprocess.run([sys.executable, "-c", script], check=True)
    child = multiprocessing.get_context("fork").Process(target=mail("forked").send)
    child.start()
    child.join()
"""


@pytest.fixture
def run_pytest(site, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))  # so that the site is not in the temporary folder
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *options, **more: (
        site.python(
            "-m", "pytest", "-p", "mailq.pytest_plugin", "--strict-markers", "--strict-config", *options, **more
        ).stdout
    )


def test_only_marked_tests_and_child_processes_reach_out(site, smtp, run_pytest, tmp_path):
    site.write("test_app.py", TESTS)
    output = run_pytest(f"--basetemp={tmp_path}/base", status=1)
    assert re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", output, re.M) == ["test_fails_for_a_workers_mail"], output
    assert "a test was about to send real mail" in output
    assert "7 passed" in output
    assert smtp.recipients == ["marked@example.org", "spawned@example.org", "forked@example.org"]


def test_the_ini_option_lets_every_test_through(site, smtp, run_pytest):
    site.write("pytest.ini", "[pytest]\nmailq_live = true\n")
    site.write("test_app.py", "import mailq\ndef test_it(): mailq.Mail.to('ann@example.org').subject('Hi').send()")
    run_pytest()
    assert smtp.recipients == ["ann@example.org"]
