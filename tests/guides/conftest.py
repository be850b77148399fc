import os

import pytest

from tests.apis.lookalikes import Postmark


@pytest.fixture
def postmark(monkeypatch):
    """An imitation of Postmark's API, to which any `MAIL_DRIVER=postmark` in a guide sends."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    server = Postmark()
    for key in ("mail_api_url", "mail_api_key"):
        monkeypatch.setenv(key.upper(), server.settings[key])
    yield server
    server.close()
