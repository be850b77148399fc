import os

import pytest

import mailq
from tests.apis.lookalikes import LOOKALIKES


@pytest.fixture(autouse=True)
def nothing_of_this_machine(monkeypatch, tmp_path):
    """No proxy, and none of AWS's usual sources of credentials."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def serve(site):
    """Starts a provider's lookalike, and makes it the site's relay, or the relay of that name."""
    servers = []

    def start(kind, name="", **options):
        servers.append(server := LOOKALIKES.get(kind, kind)(**options))
        prefix = f"mail_{name}_" if name else "mail_"
        site.set(**{key.replace("mail_", prefix).upper(): value for key, value in server.settings.items()})
        return server

    yield start
    mailq.configure()
    for server in servers:
        server.close()


@pytest.fixture(params=LOOKALIKES)
def api(request, serve):
    """Runs the test with each provider."""
    return serve(request.param)
