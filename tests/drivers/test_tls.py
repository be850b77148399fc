"""TLS and login against aiosmtpd."""

import ssl
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

import mailq
from mailq import ConfigError, DeliveryError, Queue
from mailq.runtime.app import settings_with
from tests.support.programs import free_port
from tests.support.sending import mail, numbered, queue_numbered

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

    def serve(mode, name="127.0.0.1", pipelining=False, **options):
        class Handler:
            async def handle_EHLO(self, server, session, envelope, hostname, responses):
                session.host_name = hostname
                return responses[:1] + ["250-PIPELINING"] * pipelining + responses[1:]

            async def handle_DATA(self, server, session, envelope):
                seen.envelopes.append(envelope)
                return "250 ok"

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
