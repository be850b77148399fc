"""`mailq.Worker`: a worker inside the app's process."""

import asyncio
import os
import re
import threading

import httpx
import pytest

import mailq
from mailq import ConfigError, InvalidJob, JobFailed, Mail, Queue
from mailq.jobs.heartbeat import workers
from mailq.runtime.app import current
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def no_app(site):
    site.set(QUEUE_APP=None)


def live_workers():
    return workers(current().store)


def test_it_sends_mail_reports_in_and_leaves(smtp):
    with mailq.Worker({"default": 2}) as worker:
        Queue.result(Mail.to("ann@example.org").text("Hi").queue(), timeout=20)
        assert [(one.pid, one.queues) for one in wait_until(live_workers)] == [(os.getpid(), ("default",))]
        with pytest.raises(ConfigError, match="already running"):
            worker.start()
    assert smtp.recipients == ["ann@example.org"] and live_workers() == []
    assert "mailq-worker" not in [thread.name for thread in threading.enumerate()]


def test_a_stop_waits_for_the_grace_period_and_hands_back_the_rest():
    started = threading.Semaphore(0)

    @mailq.job
    async def sleep(seconds: float):
        started.release()
        await asyncio.sleep(seconds)

    short, long = sleep.push(0.1), sleep.push(600)
    with mailq.Worker(grace=0.5):
        assert started.acquire(timeout=20) and started.acquire(timeout=20)
    assert [(job.state, job.attempts) for job in map(Queue.job, (short, long))] == [("done", 1), ("waiting", 0)]


def test_async_jobs_share_the_apps_loop():
    @mailq.job
    async def which_loop() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        async with mailq.Worker():
            assert await Queue.aresult(await which_loop.apush(), timeout=20) == id(asyncio.get_running_loop())
        assert live_workers() == []

    asyncio.run(main())


def test_with_child_processes_a_timeout_kills_the_handler(site, monkeypatch):
    monkeypatch.syspath_prepend(site.home)
    site.write(
        "embedded_hangs.py",
        """
        import os, pathlib, time, mailq

        @mailq.job(timeout=0.3, max_attempts=1)
        def hang():
            pathlib.Path("pid").write_text(str(os.getpid()))
            time.sleep(600)
        """,
    )
    with mailq.Worker(pool="process", app="embedded_hangs"), pytest.raises(JobFailed, match="timed out"):
        Queue.result(__import__("embedded_hangs").hang.push(), timeout=60)
    with pytest.raises(ProcessLookupError):
        os.kill(int((site.home / "pid").read_text()), 0)


def test_mistakes_raise_at_the_start(site):
    with pytest.raises(InvalidJob, match="not a queue name"):
        mailq.Worker("two words")
    with pytest.raises(ConfigError, match="pass app="):
        mailq.Worker(pool="process").start()
    site.set(MAIL_FROM_ADDRESS="nobody")
    with pytest.raises(ConfigError, match="MAIL_FROM_ADDRESS"):
        mailq.Worker().start()


JOBS = """
    import pathlib, time, mailq

    @mailq.job
    def slow():
        with open("runs", "a") as runs:
            runs.write("x")
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
"""
ASGI = """
    worker = mailq.Worker()

    async def app(scope, receive, send):
        if scope["type"] == "lifespan":
            await receive()
            async with worker:
                await send({"type": "lifespan.startup.complete"})
                await receive()
            return await send({"type": "lifespan.shutdown.complete"})
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": (await slow.apush()).encode()})
"""
WSGI = """
    mailq.Worker().start()

    def app(environ, respond):
        respond("200 OK", [])
        return [slow.push().encode()]
"""


@pytest.mark.parametrize(
    ("code", "server", "stopping"),
    [
        (ASGI, ["uvicorn", "--port", "0", "--workers", "2"], "Waiting for application shutdown"),
        (WSGI, ["gunicorn", "--bind", "127.0.0.1:0", "--workers", "2", "--no-control-socket"], "Worker exiting"),
    ],
    ids=["uvicorn", "gunicorn"],
)
def test_under_a_web_server_each_process_works_and_finishes_its_jobs_at_a_stop(site, code, server, stopping):
    site.write("web.py", JOBS + code)
    process = site.start_python("-m", *server, "web:app")
    url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+", process.log), explain=lambda: process.log)[0]
    wait_until(lambda: len({one.pid for one in live_workers()}) == 2, 60, lambda: process.log)
    ids = [httpx.get(url, trust_env=False, timeout=60).text for _ in range(3)]
    runs = site.home / "runs"
    wait_until(lambda: runs.exists() and runs.read_text() == "xxx", explain=lambda: process.log)
    process.terminate()
    process.wait_for(stopping)
    (site.home / "go").touch()
    process.wait(40)
    assert [Queue.job(one).state for one in ids] == ["done"] * 3, process.log
    assert runs.read_text() == "xxx" and live_workers() == []
