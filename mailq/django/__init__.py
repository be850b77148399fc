"""mailq in a Django project: add "mailq.django" to INSTALLED_APPS, and name `mailq.django.EmailBackend` as backend."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mailq.django.backend import EmailBackend

if TYPE_CHECKING:
    from mailq.django.tasks.backend import TaskBackend as TaskBackend

__all__ = ["EmailBackend"]


def __getattr__(name: str) -> object:
    """`TaskBackend` is imported late, since only Django 6 has `django.tasks`."""
    if name != "TaskBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mailq.django.tasks.backend import TaskBackend

    return TaskBackend
