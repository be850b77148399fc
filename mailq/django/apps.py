"""The `AppConfig` of "mailq.django", and its system check."""

from __future__ import annotations

from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules

from mailq.django import locmem, sharing
from mailq.django.integration import InstalledApp, install
from mailq.errors import ConfigError
from mailq.runtime import app


class MailqConfig(AppConfig):  # type: ignore[misc]
    name = "mailq.django"
    label = verbose_name = "mailq"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Not left to ready(): an app that is listed earlier may queue something in its own.
        super().__init__(*args, **kwargs)
        install(InstalledApp)

    def ready(self) -> None:
        checks.register(check_settings, "mailq")
        connection_created.connect(sharing.share_sqlite)
        post_migrate.connect(sharing.create_tables)
        locmem.check_as_in_production()
        autodiscover_modules("jobs")


def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        app.settings_with()
    except ConfigError as error:
        # Not an error, which would stop every command of manage.py, even where no mail is sent.
        return [checks.Warning(f"mailq can't queue or send: {error}", id="mailq.W001")]
    return []
