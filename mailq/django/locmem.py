"""Checks for Django's locmem backend, which takes mailq's place under test, so that it refuses what mailq would."""

from __future__ import annotations

from collections.abc import Iterable
from functools import wraps
from typing import Any

from django.conf import settings
from django.core.mail.backends import locmem

from mailq.django.backend import EmailBackend
from mailq.django.defaults import BACKEND
from mailq.django.sandbox import under_test

_mailers: set[str] = set()  # the aliases that are mailq's outside tests


def check_as_in_production() -> None:
    """Call it at start-up, before a test runner has changed the settings."""
    if hasattr(settings, "MAILERS"):
        aliases = {alias for alias, mailer in settings.MAILERS.items() if mailer.get("BACKEND") == BACKEND}
    else:
        aliases = {"default"} if settings.EMAIL_BACKEND == BACKEND else set()
    if aliases and not _mailers:
        _wrap_send_messages()
    _mailers.update(aliases)


def _wrap_send_messages() -> None:
    send_messages = locmem.EmailBackend.send_messages

    @wraps(send_messages)
    def send_checked(backend: Any, messages: Iterable[Any]) -> Any:
        if (getattr(backend, "alias", None) or "default") in _mailers and under_test():
            # Django 6.1 renames the attribute, and warns of the old name.
            quiet = vars(backend).get("fail_silently") or vars(backend).get("_fail_silently")
            pairs = list(EmailBackend(bool(quiet)).checked(messages))
            for message, mail in pairs:
                message.mailq_id = mail.id  # of no job, but the code under test may read it
            messages = [message for message, _ in pairs]
        return send_messages(backend, messages)

    locmem.EmailBackend.send_messages = send_checked
