"""The project's gettext catalogues, for mailq's templates."""

from __future__ import annotations

import gettext
import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.utils.autoreload import file_changed
from django.utils.translation import to_locale

from mailq.rendering import use_catalogues


def install() -> None:
    use_catalogues(find, lambda: settings.LANGUAGE_CODE)
    setting_changed.connect(_forget)
    file_changed.connect(_forget)  # runserver does not restart for a new catalogue


@lru_cache(maxsize=500)
def find(language: str) -> gettext.NullTranslations | None:
    """In Django's order. Its merged catalogue would fall back on LANGUAGE_CODE, and translate stray words itself."""
    own_apps = [app for app in apps.get_app_configs() if not app.name.startswith("django.")]
    folders = [*settings.LOCALE_PATHS, *(os.path.join(app.path, "locale") for app in own_apps)]
    found = []
    for folder in folders if settings.USE_I18N else ():
        path = os.path.join(folder, to_locale(language), "LC_MESSAGES", "django.mo")
        with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
            found.append(gettext.GNUTranslations(file))
    for later in found[1:]:
        found[0].add_fallback(later)
    return found[0] if found else None


def _forget(**kwargs: Any) -> None:
    find.cache_clear()
