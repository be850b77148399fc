"""The dashboard behind a real nginx with HTTPS, in Chromium."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from socket import create_connection

import pytest
import trustme
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from mailq import Queue
from mailq.dashboard import create_app, pages
from mailq.dashboard.access import Secret
from tests.dashboard.servers import served
from tests.dashboard.test_pages import hello
from tests.support.programs import free_port, need
from tests.support.waiting import wait_until

# As in docs/dashboard.md.
FORWARDING = "proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;"


@contextmanager
def behind_nginx(upstream, directives):
    """Gives the public address. Its name is one that the tests' browser takes for loopback."""
    program, port = need("nginx"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        trustme.CA().issue_cert("other.test").private_key_and_cert_chain_pem.write_to_path(f"{folder}/server.pem")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{port} ssl; ssl_certificate server.pem; ssl_certificate_key server.pem;
                    location / {{ proxy_pass {upstream}; {directives} }}
                }}
            }}""")
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:

            def listens():
                assert nginx.poll() is None
                with suppress(OSError), create_connection(("127.0.0.1", port)):
                    return True

            try:
                wait_until(listens)
                yield f"https://other.test:{port}"
            finally:
                nginx.kill()


@pytest.mark.parametrize("setup", ["documented", "only proxy_pass", "mounted"])
def test_behind_an_https_proxy(setup, browser):
    job = hello().html("<p>Your link</p>").attach(b"12", name="a.txt").queue()
    app, root = pages.dashboard(Secret("sesame", 1)), ""
    if setup == "mounted":
        app = Starlette(routes=[Mount(root := "/admin/mail", create_app(authorize=lambda request: True))])
    with (
        served(app) as upstream,
        behind_nginx(
            upstream, "" if setup == "only proxy_pass" else f"proxy_set_header Host $host; {FORWARDING}"
        ) as url,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{url}{root}/jobs/{job}")
        if not root:
            page.get_by_label("Password").fill("sesame")
            page.keyboard.press("Enter")
        expect(page.frame_locator("iframe").get_by_text("Your link")).to_be_visible()
        assert [cookie["secure"] for cookie in context.cookies()] == ([] if root else [True])
        with page.expect_download() as download:
            page.get_by_role("link", name="a.txt").click()
        assert Path(download.value.path()).read_bytes() == b"12"
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Yes, cancel").click()
        expect(page.get_by_text("Cancelled 1 job.")).to_be_visible()
        assert (Queue.job(job).state, page.evaluate("refresh()")) == ("cancelled", "")
        assert [one for one in asked if not one.startswith(f"{url}{root}/")] == []
