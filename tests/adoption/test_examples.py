"""The FastAPI and Flask examples, each under its own server, through to a delivered mail."""

import re
import shutil
from pathlib import Path

import httpx

from tests.support.waiting import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def serve(site, name, *command):
    shutil.copy(EXAMPLES / f"{name}.py", site.home)
    server = site.start_python("-m", *command, "--port", "0")
    found = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+\s", server.log), explain=lambda: server.log)
    return httpx.Client(base_url=found[0].strip(), trust_env=False, timeout=60)


def test_fastapi(site, smtp):
    with serve(site, "fastapi_app", "uvicorn", "fastapi_app:app") as client:
        assert client.post("/signup", json={"email": "a@x.org, b@x.org", "name": "Zoë"}).status_code == 422
        job_id = client.post("/signup", json={"email": "zoe@example.org", "name": "Zoë"}).json()["mail"]
        assert client.get(f"/mail/{job_id}").json() == {"state": "waiting"}
        site.run("worker", "--drain")
        assert client.get(f"/mail/{job_id}").json() == {"state": "done"}
    (arrival,) = smtp.arrivals
    assert arrival.message["To"] == "Zoë <zoe@example.org>"


def test_flask(site, smtp):
    with serve(site, "flask_app", "flask", "--app", "flask_app", "run") as client:
        assert client.post("/orders", data={"email": "nonsense", "item": "Tea"}).status_code == 422
        assert client.post("/orders", data={"email": "ann@example.org", "item": "<Tea>"}).status_code == 202
    site.run("worker", "--drain", "--app", "flask_app")
    mails = {arrival.message["Subject"]: arrival.message for arrival in smtp.arrivals}
    assert sorted(mails) == ["We have your order", "Your invoice"]
    assert "&lt;Tea&gt;" in mails["Your invoice"].get_body("html").get_content()
    assert [file.get_filename() for file in mails["Your invoice"].iter_attachments()] == ["invoice.txt"]
