import asyncio
import http.client
import io
import json
import re
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import flask
import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from mailq.public import asgi_app, wsgi_app
from mailq.public.messages import MAX_BODY
from tests.events.common import ANN, listed, sent
from tests.events.posts import MAILGUN, SENDGRID
from tests.providers.mails import mail, people

pytestmark = pytest.mark.usefixtures("webhooks")


def by_starlette(method, path, **options):
    async def ask():
        transport = httpx.ASGITransport(Starlette(routes=[Mount("/mail", asgi_app)]))
        async with httpx.AsyncClient(transport=transport, base_url="http://app.test") as client:
            return await client.request(method, "/mail" + path, **options)

    return asyncio.run(ask())


def by_flask(method, path, **options):
    app = flask.Flask("shop")
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/mail": validator(wsgi_app)})
    with httpx.Client(transport=httpx.WSGITransport(app), base_url="http://app.test") as client:
        return client.request(method, "/mail" + path, **options)


@pytest.mark.parametrize("ask", [by_starlette, by_flask])
def test_the_app_mounts_in_asgi_and_wsgi_apps(ask):
    headers, body = SENDGRID.post("hard", sent())
    assert ask("POST", "/events/sendgrid", content=body).status_code == 403
    assert ask("POST", "/events/sendgrid", headers=headers, content=b" " * (MAX_BODY + 1)).status_code == 413
    assert (ask("GET", "/events/sendgrid").headers["Allow"], listed()) == ("POST", [])
    assert {ask("GET", path).status_code for path in ("/", "/events", "/events/a/b", "/é/%00", "/metrics")} == {404}
    assert (ask("HEAD", "/nothing").content, ask("HEAD", "/nothing").headers["Content-Length"]) == (b"", "22")
    response = ask("POST", "/events/sendgrid/", headers=headers, content=body)
    assert (response.status_code, response.text, listed()) == (200, "stored 1 new event\n", [ANN])


def test_a_body_without_a_stated_length_is_read_no_further_than_the_limit():
    async def endless():
        while True:
            yield b" " * 65536

    assert by_starlette("POST", "/events/sendgrid", content=endless()).status_code == 413
    stream, statuses = io.BytesIO(b" " * 2 * MAX_BODY), []
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": "/events/sendgrid", "wsgi.input": stream}
    setup_testing_defaults(environ)
    wsgi_app(environ | {"wsgi.input_terminated": True}, lambda status, _: statuses.append(status[:3]))
    assert (statuses, stream.tell()) == (["413"], MAX_BODY + 1)


def test_mailq_serve_takes_a_webhook_and_refuses_a_large_one_unread(site):
    headers, body = SENDGRID.post("hard", sent())
    server = site.start("serve", "--port", "0")
    server.wait_for("/events/sendgrid: events from sendgrid")
    connection = http.client.HTTPConnection(re.search(r"http://(\S+)", server.log)[1], timeout=30)
    connection.request("POST", "/events/sendgrid", body, headers)
    assert (connection.getresponse().read(), listed()) == (b"stored 1 new event\n", [ANN])
    connection.request("POST", "/events/sendgrid", headers={"Content-Length": str(10**10)})
    assert connection.getresponse().status == 413
    connection.close()
    server.stop()
    assert "Traceback" not in server.log


def test_posts_that_come_at_once_each_get_their_own_answer():
    job_id = sent(mail(*people(5)))
    posts = [MAILGUN.post("hard", job_id, to) for to in people(4)]
    stolen = json.loads(posts[1][1]) | MAILGUN.event("hard", job_id, "user4@example.org")
    bodies = [posts[1][1], b"{", posts[2][1], json.dumps(stolen).encode(), posts[2][1], posts[3][1]]

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(asgi_app), base_url="http://app.test") as client:
            await client.post("/events/mailgun", content=posts[0][1])
            return await asyncio.gather(*[client.post("/events/mailgun", content=body) for body in bodies])

    answers = [one.text.split()[1] if one.is_success else one.status_code for one in asyncio.run(ask())]
    assert (answers, listed()) == (["1", 400, "1", 403, "0", "1"], people(4))
