"""A .env as people save it gives the settings of the clean one, or says which line to change."""

import pytest

from mailq import ConfigError
from mailq.runtime.app import settings_with
from mailq.settings.envfile import find_env_file


@pytest.fixture
def read(site):
    def read(content):
        (site.home / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        return settings_with()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "MAIL_DRIVER=log   # or: smtp\n",
        "\ufeffMAIL_DRIVER=log\n",
        "APP=1\n\ufeffMAIL_DRIVER=log\n",
        "APP=1\r\nMAIL_DRIVER=log\r\n",
        "APP=1\rMAIL_DRIVER=log\r",
        "export MAIL_DRIVER=log",
        "MAIL_DRIVER=LOG",
        "  mail_driver = 'log'  # quoted\n\n",
        'MAIL_DRIVER="log"\u00a0',
        "MAIL_DRIVER=smtp\nMAIL_DRIVER=log",
        "# MAIL_DRIVER='smtp\nMAIL_DRIVER=log",
        'KEY="-----BEGIN\nabc\n-----END"\nnot a setting at all\nOTHER="a\\nb"\nMAIL_DRIVER=log',
    ],
)
def test_spellings_of_one_setting(read, text):
    assert read(text).mail_driver == "log"


@pytest.mark.parametrize(
    ("written", "password"),
    [
        ("ab#cd", "ab#cd"),
        ("#abcd", "#abcd"),
        ("'x${y}z'", "x${y}z"),
        ('"x${HOME}z"', "x${HOME}z"),
        ("pa$$word", "pa$$word"),
        ("'a #b ' # comment", "a #b "),
        (r"a\nb", r"a\nb"),
        (r"'a\\b\n'", r"a\\b\n"),
        (r'"it\"s"', 'it"s'),
        ("abcd efgh ijkl", "abcd efgh ijkl"),
        ("a=b==", "a=b=="),
        ("pässwörd", "pässwörd"),
    ],
)
def test_a_password_is_exactly_its_characters(read, written, password):
    settings = read(f"MAIL_USERNAME=app\nMAIL_PASSWORD={written}\n")
    assert settings.mail_password.get_secret_value() == password
    assert password not in repr(settings)


@pytest.mark.parametrize("blank", ["", "null", "NULL", '""', "  # none yet"])
def test_a_blank_value_is_the_default(read, blank):
    settings = read(f"MAIL_PORT={blank}\nMAIL_USERNAME={blank}\n")
    assert (settings.mail_port, settings.mail_username) == (587, None)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("MAIL_PORT=abc\nMAIL_PASSWORD=hunter2", "MAIL_PORT"),
        ('\n\nMAIL_PASSWORD="hunter2\nMAIL_PORT=25', "line 3"),
        ('MAIL_PASSWORD="hunter2\nAPP=x"', "line 1"),
        ("A=1\nDB_PASSWORD='hunter2\nMAIL_HOST=x\nAPP='b'", "line 2"),
        ('DB_PASSWORD="hunter2\nMAIL_HOST=x"', "line 1"),
        ("MAIL_PASSWORD: hunter2", "line 1"),
        (r'MAIL_PASSWORD="hunter2\now"', "single quotes"),
        ("MAIL_PASSWORD=hunter2".encode("utf-16"), "UTF-8"),
        ("MAIL_PASSWORD=hunter2é".encode("latin-1"), "UTF-8"),
        pytest.param("#" * (2 << 20), "1 MB", id="huge"),
    ],
)
def test_a_fault_is_named_without_any_value(read, content, named):
    with pytest.raises(ConfigError, match=named) as caught:
        read(content)
    assert "hunter2" not in f"{caught.value!r} {caught.value.__cause__!r}"


def test_a_wrong_setting_exits_2_and_shows_no_secret(site):
    site.set(MAIL_PORT="abc", DB_PASSWORD="hunter2")
    done = site.run("worker", "--drain", status=2)
    assert "MAIL_PORT" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout
    assert "Traceback" not in done.stderr


def test_the_file_is_found_above_but_not_where_anyone_may_write(site, monkeypatch):
    below = site.home / "shared" / "below"
    below.mkdir(parents=True)
    monkeypatch.chdir(below)
    planted = site.write("shared/.env", "MAIL_HOST=elsewhere.test")
    assert find_env_file() == planted
    planted.parent.chmod(0o777)
    assert find_env_file() == site.home / ".env"
