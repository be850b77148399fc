import json

import django
import pytest

from tests.django.conftest import Project, mysql_database

READ = """
    import json, warnings
    from django.test import override_settings
    from mailq import ConfigError
    from mailq.runtime.app import settings_with
    from mailq.settings.named import chain

    warnings.simplefilter("ignore")
    results = []
    for djangos, given in json.load(open("cases.json")):
        with override_settings(**djangos):
            try:
                s = chain(settings_with(**given))[0].settings
                password = s.mail_password and s.mail_password.get_secret_value()
                smtp = f"{s.host}:{s.mail_port} {s.encryption} {s.mail_username} {password}"
                results.append(smtp if s.driver == "smtp" else s.driver)
            except ConfigError as error:
                results.append(str(error))
    print(json.dumps(results))
"""
OURS = "mailq.django.EmailBackend"
REMOTE = {"EMAIL_HOST": "smtp.example.com", "EMAIL_HOST_USER": "u", "EMAIL_HOST_PASSWORD": "p"}
OPTIONS = {"host": "smtp.example.com", "username": "u", "password": "p", "use_tls": True}
CONSOLE = "django.core.mail.backends.console.EmailBackend"
CASES = [
    ({}, {}, "localhost:25 none None None"),
    (REMOTE, {}, "smtp.example.com:25 starttls u p"),
    (REMOTE | {"EMAIL_PORT": "587", "EMAIL_USE_TLS": True}, {}, "smtp.example.com:587 starttls u p"),
    (REMOTE | {"EMAIL_USE_SSL": True}, {}, "smtp.example.com:465 ssl u p"),
    (REMOTE, {"mail_port": 2525, "mail_password": "q"}, "smtp.example.com:2525 starttls u q"),
    (REMOTE | {"EMAIL_HOST_PASSWORD": ""}, {}, "smtp.example.com:25 starttls None None"),
    (REMOTE, {"mail_encryption": "none"}, "MAIL_ENCRYPTION=none would send"),
    (REMOTE | {"EMAIL_USE_TLS": True}, {"mail_host": "localhost", "mail_port": 1025}, "localhost:1025 none None None"),
    ({}, {"mail_host": "smtp.example.com"}, "smtp.example.com:587 starttls None None"),
    (REMOTE, {"mail_driver": "sendmail"}, "sendmail"),
    (REMOTE | {"EMAIL_BACKEND": CONSOLE}, {}, "log"),
    (REMOTE | {"EMAIL_SSL_CERTFILE": "client.pem"}, {}, "mailq can't log in with a client certificate"),
    ({"MAILQ": {"MAIL_RELAYS": "a", "MAIL_A_HOST": "a.test"}}, {}, "a.test:587 starttls None None"),
    ({}, {"queue_driver": "file"}, "localhost:25"),
    ({"MAILQ": {"MAIL_HOST": "a.test", "MAIL_PORT": 1}}, {"mail_port": 2}, "a.test:2 starttls"),
    (
        {"MAILQ": {"MAIL_HOTS": "a.test"}},
        {},
        "MAIL_HOTS in the MAILQ setting is not one of mailq's; did you mean MAIL_HOST?",
    ),
]
MAILER_CASES = [
    ({"MAILERS": {"default": {"BACKEND": OURS}}}, {}, "localhost:25 none None None"),
    ({"MAILERS": {"default": {"BACKEND": OURS, "OPTIONS": OPTIONS}}}, {}, "smtp.example.com:587 starttls u p"),
    ({"MAILERS": {"default": {"OPTIONS": OPTIONS}, "later": {"BACKEND": OURS}}}, {}, "smtp.example.com:587"),
    ({"MAILERS": {"default": {"BACKEND": CONSOLE}}}, {}, "log"),
]


def test_djangos_settings_fill_in_unset_keys(site, monkeypatch):
    """Only settings are read here; nothing connects."""
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
    cases = CASES + (MAILER_CASES if django.VERSION >= (6, 1) else [])
    site.set(MAIL_SENDMAIL_PATH=None).write("cases.json", json.dumps([case[:2] for case in cases]))
    results = json.loads(Project(site).set(EMAIL_BACKEND=OURS).run(READ))
    assert [result[: len(case[2])] for result, case in zip(results, cases, strict=True)] == [case[2] for case in cases]


def test_a_project_needs_no_env_file(site, smtp, project):
    if django.VERSION >= (6, 1):
        project.set(MAILERS={"default": {"BACKEND": OURS, "OPTIONS": {"host": "127.0.0.1", "port": smtp.port}}})
    else:
        project.set(EMAIL_HOST="127.0.0.1", EMAIL_PORT=smtp.port)
    (site.home / ".env").unlink()
    project.set(DEFAULT_FROM_EMAIL="Shop <shop@sender.test>").run("""
        import warnings

        warnings.simplefilter("error")
        send_mail("Django's", "x", None, ["ann@example.org"])
        Mail.to("ann@example.org").subject("mailq's").queue()
    """)
    (site.home / "elsewhere").mkdir()
    site.python(site.home / "manage.py", "mailq", "worker", "--drain", cwd=site.home / "elsewhere")
    assert [arrival.message["From"] for arrival in smtp.arrivals] == ["Shop <shop@sender.test>"] * 2


def test_configure_in_settings_py_keeps_djangos_defaults(site, project):
    with (site.home / "settings.py").open("a") as file:
        file.write("import mailq\nmailq.configure(queue_concurrency=7)\n")
    project.run("""
        from mailq.runtime.app import current

        assert current().settings.queue_concurrency == 7
        assert current().store.where.endswith("/db.sqlite3")
    """)


def test_a_database_that_can_hold_no_queue_is_named_by_the_check(project):
    project.set(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
    assert "set QUEUE_URL" in project.manage("check").stderr


@pytest.mark.parametrize(
    ("database", "expected"),
    [
        (
            {"USER": "a@b", "PASSWORD": "p/w#?", "HOST": "db.test", "PORT": 1, "OPTIONS": {"sslmode": "require"}},
            {"user": "a@b", "password": "p/w#?", "host": "db.test", "port": "1", "sslmode": "require"},
        ),
        (
            {"HOST": "/run/my db", "OPTIONS": {"pool": True, "assume_role": "owner"}},
            {"host": "/run/my db", "options": "-c role=owner"},
        ),
    ],
)
def test_postgres_settings_reach_libpq_unchanged(project, database, expected):
    project.set(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "shop", **database}})
    output = project.run("""
        import json
        from mailq.runtime.app import current
        from psycopg.conninfo import conninfo_to_dict

        print(json.dumps(conninfo_to_dict(current().settings.store_url)))
    """)
    assert json.loads(output) == {"dbname": "shop", **expected}


def test_mysql_settings_may_be_in_an_option_file(site, project, mysql_server):
    database = mysql_database(mysql_server)
    keys = {"database": "NAME", "user": "USER", "password": "PASSWORD", "host": "HOST", "port": "PORT"}
    site.write("my.cnf", "[client]\n" + "".join(f"{key} = '{database[name]}'\n" for key, name in keys.items()))
    # The port is given twice, so that a file that went unread could not lead to the default one.
    default = {"ENGINE": database["ENGINE"], "PORT": database["PORT"], "OPTIONS": {"read_default_file": "my.cnf"}}
    project.set(DATABASES={"default": default}).run("""
        with transaction.atomic():
            send_mail("Hi", "x", None, ["ann@example.org"])
        assert Queue.pending_count() == 1
    """)
