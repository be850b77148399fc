"""TLS and login against aiosmtpd."""

import socket
import ssl
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

import mailq
from mailq import ConfigError, DeliveryError, Queue
from mailq.runtime.app import settings_with
from tests.support.authority import plain_authority, server_context
from tests.support.programs import free_port
from tests.support.sending import mail, numbered, queue_numbered
from tests.support.smtp import HANG_UP

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def serve(site, authority):
    """Starts a server that wants a login, and points the site at it."""
    seen = SimpleNamespace(logins=[], envelopes=[])
    controllers = []

    def check(server, session, envelope, mechanism, login):
        seen.logins.append((mechanism, login.login.decode(), login.password.decode()))
        return AuthResult(success=login.password == "pä$$ wörd".encode(), handled=False)

    def serve(mode, name="127.0.0.1", pipelining=False, context=None, **options):
        class Handler:
            async def handle_EHLO(self, server, session, envelope, hostname, responses):
                session.host_name = hostname
                return responses[:1] + ["250-PIPELINING"] * pipelining + responses[1:]

            async def handle_DATA(self, server, session, envelope):
                seen.envelopes.append(envelope)
                return "250 ok"

        if not context:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(name).configure_cert(context)
        options |= {"starttls": {"tls_context": context}, "ssl": {"ssl_context": context}, "none": {}}[mode]
        options |= {"authenticator": check, "auth_required": True, "auth_require_tls": mode == "starttls"}
        controller = Controller(
            Handler(), "127.0.0.1", free_port(), server_hostname="test", ready_timeout=30, **options
        )
        controller.start()
        controllers.append(controller)
        authority.cert_pem.write_to_path(site.home / "ca.pem")
        site.set(MAIL_HOST="127.0.0.1", MAIL_PORT=controller.port, MAIL_ENCRYPTION=mode, MAIL_CA_FILE="ca.pem")
        site.set(MAIL_USERNAME="app", MAIL_PASSWORD="'pä$$ wörd'")
        return seen

    yield serve
    mailq.configure()
    for controller in controllers:
        controller.stop()


@pytest.mark.parametrize(("mode", "pipelining"), [("starttls", False), ("ssl", True)])
def test_a_worker_delivers_over_tls(site, serve, mode, pipelining):
    seen = serve(mode, pipelining=pipelining)
    queue_numbered(20)
    mail("large").attach(bytes(1_500_000)).queue()
    log = site.run("worker", "--drain").stderr
    assert sorted(envelope.rcpt_tos[0] for envelope in seen.envelopes) == ["large@example.org", *numbered(20)]
    assert set(seen.logins) == {("PLAIN", "app", "pä$$ wörd")}
    assert Queue.pending_count() == 0
    assert "wörd" not in log


def test_login_serves_where_plain_is_not_offered(serve):
    seen = serve("starttls", pipelining=True, auth_exclude_mechanism=["PLAIN"])
    mail("a").send()
    assert seen.logins == [("LOGIN", "app", "pä$$ wörd")]


def test_plain_serves_where_the_server_asks_for_what_came_with_the_command(site, smtp):
    answers = {"AUTH": "334 ", b64encode(b"\0app\0secret").decode(): "235 2.7.0 ok"}
    smtp.extensions.append("AUTH PLAIN")
    smtp.script = lambda _, verb, argument: answers.get(verb)
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="secret")
    mail("a").send()
    assert smtp.recipients == ["a@example.org"]


def test_login_serves_where_the_server_always_asks_for_the_name(site, smtp):
    name, password = (b64encode(text).decode() for text in (b"app", b"secret"))
    answers = {"AUTH": "334 VXNlcm5hbWU6", name: "334 UGFzc3dvcmQ6", password: "235 2.7.0 ok"}
    smtp.extensions.append("AUTH LOGIN")
    smtp.script = lambda _, verb, argument: answers.get(verb)
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="secret")
    mail("a").send()
    assert (smtp.commands[2:4], smtp.recipients) == ([name, password], ["a@example.org"])


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
@pytest.mark.parametrize("code", ["535 5.7.8", "454 4.7.0", "not SMTP"])
def test_a_password_that_the_server_repeats_is_not_shown(site, smtp, mechanism, code):
    def script(_, verb, argument):
        if verb not in ("CONNECT", "EHLO"):
            last = mechanism == "PLAIN" or verb == b64encode(password.encode()).decode()
            return f"{code} bad: '{smtp.commands[-1][:-3]}...' ({quote(password)})" if last else "334 "

    password = "Zq7/Lm+Xw9=Tr4vBn2"
    smtp.extensions.append(f"AUTH {mechanism}")
    smtp.script = script
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD=password)
    with pytest.raises(DeliveryError, match=r"bad: .*\*\*\* \*\*\*") as raised:
        mail("a").send()
    assert smtp.commands[-1][-16:-6] not in str(raised.value) and "Tr4vBn2" not in str(raised.value)


@pytest.mark.parametrize(
    ("verb", "code"), [("CONNECT", "554"), ("CONNECT", "SSH"), ("EHLO", "421"), ("STARTTLS", "454"), ("AUTH", "535")]
)
def test_nothing_that_a_server_says_while_connecting_drives_a_terminal(site, smtp, verb, code):
    smtp.extensions += ["STARTTLS", "AUTH PLAIN"]
    smtp.script = lambda _, now, __: now == verb and [f"{code} a\x1b[2Jb\x9bc\u202ed\u2066e\x07f\u2028g", HANG_UP]
    site.set(MAIL_USERNAME="app", MAIL_PASSWORD="secret", MAIL_ENCRYPTION="starttls" if verb == "STARTTLS" else "none")
    with pytest.raises(DeliveryError, match=r"a \[2Jb c d e f g") as raised:
        mail("a").send()
    assert str(raised.value).isprintable()


@pytest.mark.parametrize(
    ("host", "setting", "sent"),
    [
        ("web-1.example.org", None, "web-1.example.org"),
        *((host, None, "[127.0.0.1]") for host in ("web1", "", "my_app.local", "zoë.local", "10.0.0.1", "a..b")),
        ("web1", "mail.example.org", "mail.example.org"),
    ],
)
def test_the_ehlo_name_is_valid_and_needs_no_dns(site, smtp, monkeypatch, host, setting, sent):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    monkeypatch.delattr(socket, "getfqdn")
    smtp.script = lambda _, verb, argument: verb == "EHLO" and "502 5.5.1 try HELO"
    site.set(MAIL_EHLO_NAME=setting)
    mail("a").send()
    assert smtp.commands[:2] == [f"EHLO {sent}", f"HELO {sent}"]


@pytest.mark.parametrize("mode", ["starttls", "ssl"])
def test_an_authority_from_plain_openssl_is_trusted(site, serve, tmp_path, mode):
    ca, own = plain_authority(tmp_path)
    seen = serve(mode, context=server_context(own))
    site.set(MAIL_CA_FILE=ca)
    mail("a").send()
    assert len(seen.envelopes) == 1


def test_a_wrong_password_is_tried_once(site, serve):
    seen = serve("ssl")
    site.set(MAIL_PASSWORD="wrong")
    with pytest.raises(DeliveryError, match=r"535.*MAIL_PASSWORD"):
        mail("a").send()
    assert (len(seen.logins), seen.envelopes) == (1, [])


@pytest.mark.parametrize(
    ("mode", "name", "settings", "advice"),
    [
        ("none", "127.0.0.1", {"MAIL_ENCRYPTION": "starttls"}, "offers no STARTTLS.*MAIL_ENCRYPTION=none"),
        ("starttls", "other.test", {}, "certificate.*MAIL_HOST"),
        ("ssl", "other.test", {}, "certificate.*MAIL_HOST"),
        ("starttls", "127.0.0.1", {"MAIL_CA_FILE": None}, "certificate.*MAIL_CA_FILE"),
        ("starttls", "127.0.0.1", {"MAIL_ENCRYPTION": "ssl"}, "MAIL_ENCRYPTION=starttls"),
        ("starttls", "127.0.0.1", {"MAIL_ENCRYPTION": None}, "MAIL_ENCRYPTION=starttls"),
        ("ssl", "127.0.0.1", {"MAIL_ENCRYPTION": "starttls", "MAIL_TIMEOUT": 0.5}, "MAIL_ENCRYPTION=ssl"),
    ],
)
def test_without_trusted_tls_neither_password_nor_mail_leaves(site, serve, mode, name, settings, advice):
    seen = serve(mode, name)
    site.set(**settings)
    with pytest.raises(DeliveryError, match=advice):
        mail("a").send()
    assert (seen.logins, seen.envelopes) == ([], [])


def test_a_remote_host_needs_tls():
    """Only the settings are read; nothing connects."""
    remote = {"mail_host": "smtp.example.org", "mail_port": 2525, "mail_username": "app", "mail_password": "x"}
    assert settings_with(**remote).encryption == "starttls"
    with pytest.raises(ConfigError, match="in clear"):
        settings_with(**remote, mail_encryption="none")
