"""The keys for relays, and the two lists of all keys."""

import re
from pathlib import Path

import pytest

import mailq
from mailq import ConfigError
from mailq.rates import DAY_MS
from mailq.runtime.app import settings_with
from mailq.settings import Settings
from mailq.settings.model import CODE_ONLY, KEYS
from mailq.settings.named import chain
from mailq.settings.relay import RELAY_KEYS
from tests.providers.lookalikes import AUTHORITY

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / ".env.example").read_text()
OAUTH = {"MAIL_HOST": "smtp.test", "MAIL_USERNAME": "app", "MAIL_OAUTH_TOKEN_URL": "https://login.test/token"}


def filled_in(text):
    """As a reader would: a placeholder is refused as a secret."""
    return re.sub(r"=<[\w-]+>", "=" + "k" * 32, text)


def documented():
    """Key to its default, from the tables of the settings page."""
    page = (ROOT / "docs/settings.md").read_text()
    return {key.lower(): default for key, default in re.findall(r"^\| `(\w+)` \| (.*?) ?\|", page, re.M)}


def test_the_example_file_has_every_key_and_no_other():
    keys = re.findall(r"^(?:# )?([A-Z_]+)=", EXAMPLE, re.M)
    assert sorted(map(str.lower, keys)) == sorted(set(KEYS) - set(CODE_ONLY))


def test_the_example_files_values_are_valid(site, caplog):
    AUTHORITY.cert_pem.write_to_path(site.home / "ca.pem")
    lines = re.sub(r"^# (?=[A-Z_]+=)", "", EXAMPLE, flags=re.M) + "MAIL_BACKUP_HOST=backup.test\n"
    for left_out in ("MAIL_PASSWORD.*", "MAIL_OAUTH.*"):
        site.write(".env", re.sub(left_out, "", filled_in(lines)))
        assert [relay.name for relay in chain(settings_with())] == ["main", "backup"]
    assert caplog.text == ""


def test_the_settings_page_has_every_key_with_its_default(site):
    assert sorted(documented()) == sorted(KEYS)
    for key, field in Settings.model_fields.items():
        if key in KEYS and field.default not in (None, ()):
            assert getattr(settings_with(**{key: documented()[key].strip("`")}), key) == field.default, key


@pytest.mark.parametrize("block", re.findall(r"```ini\n(.*?)```", (ROOT / "docs/providers.md").read_text(), re.S))
def test_each_env_on_the_providers_page_is_valid(site, caplog, block):
    site.write(".env", filled_in(block))
    assert settings_with().model_fields_set & {*RELAY_KEYS, "mail_redirect_to"}
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("14/s, 50000/day", [(14, 1000), (50_000, DAY_MS)]),
        ("50,000 / Day;14 per second,", [(14, 1000), (50_000, DAY_MS)]),
        ("30/min,100/h", [(30, 60_000), (100, 3_600_000)]),
        ("500/5min", [(500, 300_000)]),
        ("9/24h, 5/day", [(5, DAY_MS)]),
        (["1/s", "2/m"], [(1, 1000), (2, 60_000)]),
    ],
)
def test_a_rate_as_people_write_it(text, limits):
    assert list(settings_with(mail_rate=text).mail_rate) == limits


@pytest.mark.parametrize(
    "text", ["14", 14, "0/s", "-1/s", "1.5/s", "1,5/s", "5/0s", "5/ms", "1/s 2/m", ",", "9/999week"]
)
def test_a_malformed_rate_is_refused(text):
    with pytest.raises(ConfigError, match=r"^MAIL_RATE: "):
        mailq.configure(mail_rate=text)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"MAIL_RELAYS": "main,back/up"}, "MAIL_RELAYS: write it like"),
        ({"MAIL_RELAYS": "main,MAIN"}, "twice"),
        ({"MAIL_RELAYS": "main,backup"}, "MAIL_BACKUP_HOST is not set"),
        ({"MAIL_RELAYS": "a,b", "MAIL_B_HOST": "b.test", "MAIL_B_RATE": "x"}, "MAIL_B_RATE: "),
        ({"MAIL_RELAYS": "a,b", "MAIL_B_HOST": "b.test", "MAIL_B_PASSWORD": "hunter2"}, "MAIL_B_USERNAME must be"),
        ({"MAIL_DKIM_DOMAIN": "example.org"}, "needs MAIL_DKIM_SELECTOR and MAIL_DKIM_KEY_FILE"),
        ({"MAIL_DKIM_DOMAIN": "a.test; x=y"}, "MAIL_DKIM_DOMAIN: "),
        ({"MAIL_DKIM_SELECTOR": "s._domainkey"}, "MAIL_DKIM_SELECTOR: "),
        ({"MAIL_DKIM_DOMAIN": "a.test", "MAIL_DKIM_SELECTOR": "a", "MAIL_DKIM_KEY_FILE": "a,b"}, "selector of its own"),
        ({"MAIL_REDIRECT_TO": "staging"}, "MAIL_REDIRECT_TO: "),
        ({"MAIL_REDIRECT_TO": ","}, "MAIL_REDIRECT_TO: "),
        (OAUTH, "needs MAIL_OAUTH_CLIENT_ID"),
        (OAUTH | {"MAIL_OAUTH_CLIENT_ID": "id"}, "needs MAIL_OAUTH_CLIENT_SECRET"),
        (OAUTH | {"MAIL_OAUTH_TOKEN_URL": "http://login.test/"}, "https://"),
        (OAUTH | {"MAIL_OAUTH_TOKEN_URL": "http://localhost@login.test/"}, "https://"),
        (OAUTH | {"MAIL_ENCRYPTION": "none"}, "token in clear"),
        (OAUTH | {"MAIL_PASSWORD": "hunter2"}, "remove one"),
        (OAUTH | {"MAIL_USERNAME": None}, "needs MAIL_USERNAME"),
        ({"MAIL_HOST": "smtp.test", "MAIL_OAUTH_CLIENT_SECRET": "hunter2"}, "needs MAIL_OAUTH_TOKEN_URL"),
    ],
)
def test_a_mistake_shows_at_the_start(site, keys, words):
    site.set(**keys)
    with pytest.raises(ConfigError, match=words) as raised:
        settings_with()
    assert "hunter2" not in str(raised.value)


def test_a_named_relays_keys_come_from_the_usual_places(site, monkeypatch, caplog):
    site.set(MAIL_RELAYS="main,eu-west", MAIL_HOST="main.test", MAIL_PORT=465, MAIL_TIMEOUT=5, MAIL_IMAP_HOST="a b")
    site.set(MAIL_EU_WEST_HOST="file.test", MAIL_EU_WEST_USERNAME="file", MAIL_EU_WEST_PASWORD="x")
    monkeypatch.setenv("MAIL_EU_WEST_HOST", "environment.test")
    settings = settings_with(mail_eu_west_password="hunter2")
    relay = chain(settings)[1].settings
    assert (relay.host, relay.mail_port, relay.mail_username, relay.mail_timeout) == (
        "environment.test",
        587,
        "file",
        5,
    )
    assert relay.mail_password.get_secret_value() == "hunter2"
    assert "hunter2" not in repr([settings, relay])
    assert caplog.messages == ["MAIL_EU_WEST_PASWORD is not a setting; did you mean MAIL_EU_WEST_PASSWORD?"]
    with pytest.raises(ConfigError, match="mail_eu_wset_port is not a setting"):
        settings_with(mail_eu_wset_port=25)
