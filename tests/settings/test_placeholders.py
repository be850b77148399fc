"""No secret that the project prints can be used as it stands."""

import re

import pytest

from mailq.errors import ConfigError
from mailq.runtime.app import settings_with
from mailq.settings.named import find
from tests.support.manual import ROOT

SECRETS = ("mailq_secret_key", "mailq_dashboard_password", "mail_webhook_secret")
ASSIGNED = re.compile(
    r"""(mailq_secret_key|mailq_dashboard_password|_webhook_secret)["']?(?: ?= ?|: )["']?([^\s"'`]+)""", re.I
)


@pytest.mark.parametrize("key", SECRETS)
def test_every_printed_value_is_refused_with_the_way_to_make_one(site, key):
    examples = [path for path in ROOT.glob("examples/**/*") if path.suffix in (".py", ".md", ".yaml", ".service")]
    paths = [ROOT / "README.md", ROOT / ".env.example", *ROOT.glob("docs/*.md"), *examples]
    found = [pair for path in paths for pair in ASSIGNED.findall(path.read_text())]
    printed = {value for name, value in found if key.endswith(name.lower())}
    assert printed
    for value in printed:
        with pytest.raises(ConfigError, match=f"^{key.upper()}: it is still the placeholder.*openssl rand") as caught:
            settings_with(**{key: value})
        assert str(caught.value).count("placeholder") == 1


def test_a_placeholder_is_refused_as_an_old_key_and_for_a_named_relay(site):
    with pytest.raises(ConfigError, match="placeholder"):
        settings_with(mailq_secret_key=["k" * 32, "<the-key-that-was-used-before>"])
    site.set(MAIL_NEWS_DRIVER="postmark", MAIL_NEWS_WEBHOOK_SECRET="<random-password>")
    with pytest.raises(ConfigError, match="MAIL_NEWS_WEBHOOK_SECRET: it is still the placeholder"):
        find(settings_with(), "news")


def test_a_real_password_may_have_angle_brackets(site):
    assert settings_with(mailq_dashboard_password="<x7$Qp>").mailq_dashboard_password.get_secret_value() == "<x7$Qp>"
