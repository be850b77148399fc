"""Who gets in."""

import re
from contextlib import contextmanager

import httpx
import pytest
from fastapi import FastAPI, HTTPException
from starlette.responses import RedirectResponse

from mailq import ConfigError, Mail, Queue
from mailq.dashboard import access, create_app, pages
from mailq.dashboard.access import ALL_GUESSES, GUESSES, SESSION_S, Secret
from tests.dashboard.servers import served, start


@pytest.fixture
def job():
    return Mail.to("ann@example.com").subject("Reset").html("<p>Reset</p>").attach(b"Reset", name="a").queue()


@contextmanager
def visiting(app):
    with served(app) as url, httpx.Client(base_url=url, headers={"Origin": url}, trust_env=False, timeout=30) as client:
        yield client


def mounted(authorize):
    app = FastAPI()
    app.state.admin = "ann"
    app.mount("/admin/mail", create_app(authorize=authorize))
    return visiting(app)


def test_every_route_but_the_public_ones_needs_the_secret(job):
    app = pages.dashboard(Secret("sesame", 1), public_metrics=True)
    with visiting(app) as client:
        let_in = set()
        for route in app.routes:
            path = route.path_format.format(id=job, number=0, action="delete", name="live.js", rest="x", saved="x")
            answer = client.request("POST" if "POST" in route.methods else "GET", path, data={"id": job})
            assert "Reset" not in answer.text
            let_in |= {path} if answer.status_code != 401 else set()
    assert let_in == {"/metrics", "/healthz", "/static/live.js"}
    assert Queue.job(job).state == "waiting"


def test_without_a_password_the_printed_token_is_the_key(site, job):
    process, link = start(site, "dashboard")
    url, token = link.split("?token=")
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=30) as client:
        for wrong in ("", "?token=", f"?token={token[:-1]}", "?token=é"):
            assert client.get(url + wrong).status_code == 401
        assert client.post(f"{url}sign-in", headers={"Origin": url[:-1]}).status_code == 401
        page = client.get(link)
        assert (page.status_code, page.url) == (200, url)
        assert re.search("HttpOnly.*SameSite=lax", page.history[0].headers["set-cookie"])
    process.stop()
    assert process.log.count(token) == 1
    assert "Traceback" not in process.log


def test_a_session_ends_on_signing_out_and_with_age(monkeypatch):
    with visiting(pages.dashboard(Secret("sesame", 1))) as client:
        assert client.get("/?token=sesame").status_code == 401  # a password never goes in an address
        client.post("/sign-in", data={"secret": "sesame"})
        cookie = {"Cookie": f"mailq-1={client.cookies['mailq-1']}"}
        assert client.get("/").status_code == 200
        client.post("/sign-out")
        assert client.get("/", headers=cookie).status_code == 401
        client.post("/sign-in", data={"secret": "sesame"})
        later = access.monotonic() + SESSION_S
        monkeypatch.setattr(access, "monotonic", lambda: later)
        assert client.get("/").status_code == 401


def test_guessing_is_slowed(monkeypatch):
    monkeypatch.setattr(access, "monotonic", lambda: 0)
    with visiting(pages.dashboard(Secret("sesame", 1))) as client:
        assert {client.post("/sign-in", data={"secret": n}).status_code for n in range(GUESSES)} == {401}
        assert client.post("/sign-in", data={"secret": "sesame"}).status_code == 429
        monkeypatch.setattr(access, "monotonic", lambda: 60)
        assert client.post("/sign-in", data={"secret": "sesame"}).status_code == 303


def test_guesses_from_ever_new_addresses_are_limited_and_end_no_session(monkeypatch):
    def guess(number, secret="wrong"):
        return client.post("/sign-in", data={"secret": secret}, headers={"X-Forwarded-For": f"192.0.2.{number}"})

    monkeypatch.setattr(access, "monotonic", lambda: 0)
    with visiting(pages.dashboard(Secret("sesame", 1))) as client:
        assert guess(0, "sesame").status_code == 303
        assert [guess(n).status_code for n in range(200)] == [401] * ALL_GUESSES + [429] * (200 - ALL_GUESSES)
        assert guess(201, "sesame").status_code == 429
        assert client.get("/").status_code == 200
        monkeypatch.setattr(access, "monotonic", lambda: 60)
        assert guess(201, "sesame").status_code == 303


def test_a_password_is_taken_only_under_a_name_that_no_other_site_can_have(site, job):
    _, url = start(site.set(MAILQ_DASHBOARD_PASSWORD="sesame"), "dashboard", "--allow-host", "Mail.lan")

    def statuses(host, origin=None, **more):
        headers = {"Host": host} | {name.replace("_", "-"): value for name, value in more.items()}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as client:
            signing_in = {"data": {"secret": "sesame"}, "headers": {"Origin": origin or f"http://{host}"}}
            assert client.get("/metrics").status_code == client.get("/healthz").status_code == 200
            return client.get("/").status_code, client.post("/sign-in", **signing_in).status_code

    for host in ("localhost:9000", "127.0.0.1", "192.0.2.7:8026", "[2001:db8::1]:8026", "mail.LAN:8026"):
        assert statuses(host) == (401, 303), host
    for host in ("other.test:8026", "mail.lan.other.test", "192.0.2.7.other.test", "localhost.other.test"):
        assert statuses(host) == (403, 403), host
    assert statuses("other.test", x_forwarded_proto="https") == (401, 403)  # a page can set that header
    assert statuses("mail.example.com", "https://mail.example.com", x_forwarded_proto="https") == (401, 303)
    assert statuses("upstream", "https://mail.example.com", sec_fetch_site="same-origin") == (401, 303)


@pytest.mark.parametrize("host", ["http://mail.lan", "mail.lan:8026", "*"])
def test_an_allowed_host_is_a_bare_name(host):
    with pytest.raises(ConfigError, match="--allow-host"):
        Secret("sesame", 1, [host])


def test_a_redirect_stays_on_the_site(client):
    for back in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test", "/a\r\nX: y"):
        answer = client.post("/do/resume", data={"queue": "a", "back": back}, follow_redirects=False)
        assert answer.headers["location"] == "/?did=resume&n=0&of=a"


def test_an_action_must_show_that_it_is_from_these_pages(url, job):
    def cancel(headers):
        return httpx.post(f"{url}/do/cancel", data={"id": job}, headers=headers, trust_env=False).status_code

    for origin in ("null", "http://other.test", "http://127.0.0.1:1", f"{url}.other.test"):
        assert cancel({"Origin": origin}) == 403
    assert cancel({}) == cancel({"Sec-Fetch-Site": "same-site", "Origin": url}) == 403
    assert Queue.job(job).state == "waiting"
    assert cancel({"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.test"}) == 303


def test_mounted_it_keeps_below_its_path_and_asks_the_callback(job):
    async def authorize(request):
        return request.headers.get("x-user") == request.app.state.admin

    with mounted(authorize) as client:
        assert client.get("/admin/mail/").status_code == 403
        assert client.post("/admin/mail/do/delete", data={"id": job}).status_code == 403
        assert client.get("/admin/mail/healthz").status_code == 200
        assert client.get("/admin/mail/metrics").status_code == 403
        client.headers["x-user"] = "ann"
        assert "mailq_jobs" in client.get("/admin/mail/metrics").text
        for path in ("", "/jobs?state=waiting", f"/jobs/{job}", "/suppressed"):
            page = client.get(f"/admin/mail{path}", follow_redirects=True)
            for link in re.findall(r'(?:href|src|data-here)="([^"]*)"', page.text):
                assert link.startswith("/admin/mail/")
                assert client.get(link.replace("&amp;", "&")).status_code == 200, link
            for back in re.findall(r'name="back" value="([^"]*)"', page.text):
                assert client.get(f"/admin/mail{back}").status_code == 200, back
        answer = client.post("/admin/mail/do/cancel", data={"id": job, "back": "/jobs"})
        assert answer.headers["location"] == "/admin/mail/jobs?did=cancel&n=1"


def _challenge(request):
    raise HTTPException(401, headers={"WWW-Authenticate": "Basic"})


@pytest.mark.parametrize(
    ("authorize", "status"),
    [
        (lambda request: True, 200),
        (lambda request: None, 403),
        (lambda request: RedirectResponse("/login"), 307),
        (_challenge, 401),
        (lambda request: "anonymous", 500),
        (lambda request: 1 / 0, 500),
    ],
)
def test_only_true_lets_a_visitor_in(authorize, status):
    with mounted(authorize) as client:
        answer = client.get("/admin/mail/")
    assert answer.status_code == status
    assert ("www-authenticate" in answer.headers) == (status == 401)


def test_it_cannot_be_mounted_without_a_callback():
    with pytest.raises(ConfigError, match="authorize"):
        create_app(authorize=None)


@pytest.mark.parametrize("command", ["dashboard", "inbox"])
def test_a_missing_extra_gives_the_install_command(site, command):
    hidden = "import sys; sys.modules['starlette'] = None; from mailq.cli import main; main()"
    assert "pip install '.[dashboard]'" in site.python("-c", hidden, command, status=2).stderr


def test_a_port_in_use_is_explained(site, witness):
    assert "--port" in site.run("dashboard", "--port", witness.server_port, status=2).stderr
