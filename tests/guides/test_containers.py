"""docs/containers.md and examples/deploy/compose.yaml, without Docker."""

import os
import subprocess

import pytest
import yaml

import mailq
from mailq import Mail, Queue
from tests.support.manual import ROOT, blocks, files
from tests.support.programs import free_port, need
from tests.support.waiting import wait_until

PAGE = ROOT / "docs/containers.md"


def test_the_compose_files_worker_delivers_is_healthy_and_stops(site, postmark, postgres_url, monkeypatch):
    text = (ROOT / "examples/deploy/compose.yaml").read_text().replace(":9464", f":{free_port()}")
    services = yaml.safe_load(text)["services"]
    assert services["web"]["environment"] == services["worker"]["environment"]
    guide = files(ROOT / "docs/fastapi.md")
    assert {line.partition("=")[0] for line in guide[".env"].split()} <= set(services["web"]["environment"])
    site.write("jobs.py", "")
    (site.home / ".env").unlink()
    ours = {"QUEUE_URL": "${DATABASE_URL}", "DATABASE_URL": postgres_url, "MAIL_API_KEY": os.environ["MAIL_API_KEY"]}
    for key, value in (services["worker"]["environment"] | ours).items():
        monkeypatch.setenv(key, value)
    mailq.configure()

    worker = site.start_python("-m", *services["worker"]["command"])
    Mail.to("ann@example.com").subject("Hello").text("Hello").queue()
    wait_until(lambda: postmark.mails, explain=lambda: worker.log)
    assert postmark.mails[0][0] == ["ann@example.com"]
    health_check = services["worker"]["healthcheck"]["test"][2:]
    site.python(*health_check)
    assert worker.stop() == 0
    site.python(*health_check, status=1)


@pytest.fixture
def production(site, smtp, postgres_server, postgres_url):
    """A database with a table of the app's, and a mail that waits."""
    postgres_server.sql("CREATE TABLE orders AS SELECT 7 AS id", postgres_url.rpartition("/")[2])
    site.set(QUEUE_URL=postgres_url)
    Mail.to("customer@example.com").text("Your order").queue()
    return postgres_url


def restore(commands, site, server, production):
    need("pg_dump")
    staging = server.new_database()
    urls = {"PRODUCTION_URL": production, "STAGING_URL": server.url(staging)}
    done = subprocess.run(["sh", "-ec", commands], env=os.environ | urls, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert server.sql("SELECT id FROM orders", staging) == [(7,)]
    site.set(QUEUE_URL=urls["STAGING_URL"])
    return staging


def test_the_dump_for_staging_has_no_jobs(site, smtp, postgres_server, production):
    restore(*blocks(PAGE, "sh"), site, postgres_server, production)
    Mail.to("tester@example.com").text("New on staging").queue()
    Queue.work_all()
    assert smtp.recipients == ["tester@example.com"]


def test_a_full_dump_is_redirected_and_its_tables_can_be_dropped(site, smtp, postgres_server, production):
    (commands,) = blocks(PAGE, "sh")
    staging = restore(commands.replace("--exclude-table='mailq_*'", ""), site, postgres_server, production)
    site.set(MAIL_REDIRECT_TO="staging@example.com")
    Queue.work_all()
    assert smtp.recipients == ["staging@example.com"]

    postgres_server.sql(*blocks(PAGE, "sql"), staging)
    mailq.configure()
    assert Queue.jobs() == []
