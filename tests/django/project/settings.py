"""A project for the tests, which add to it through changes.json."""

import json
from pathlib import Path

import django

HOME = Path(__file__).parent

SECRET_KEY = "for tests"
INSTALLED_APPS = ["mailq.django", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "db.sqlite3"}}
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "OPTIONS": {
            "loaders": [("django.template.loaders.locmem.Loader", {"subject": "Reset", "body": "{{ token }}"})]
        },
    }
]

changes = json.loads((HOME / "changes.json").read_text())
if django.VERSION >= (6, 1) and not any(name.startswith("EMAIL_") for name in changes):
    MAILERS = {"default": {"BACKEND": "mailq.django.EmailBackend"}}
elif "MAILERS" not in changes:
    EMAIL_BACKEND = "mailq.django.EmailBackend"
globals().update(changes)

if "mysql" in DATABASES.get("default", {}).get("ENGINE", ""):
    import pymysql

    pymysql.install_as_MySQLdb()
