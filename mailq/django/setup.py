"""Importing this sets Django up. It is the `--app` of `manage.py mailq`, and so of a worker's child processes."""

import os

import django
from django.apps import apps
from django.conf import settings

from mailq.errors import ConfigError
from mailq.runtime.app import current, import_modules
from mailq.settings.envfile import find_app

if not settings.configured and not os.environ.get("DJANGO_SETTINGS_MODULE"):
    raise ConfigError("mailq.django.setup needs DJANGO_SETTINGS_MODULE; set it, or run manage.py mailq")
if not apps.ready:
    django.setup()

# Naming this module with --app has displaced QUEUE_APP.
_home, _names = find_app()
import_modules(_names or current().settings.queue_app, _home)
