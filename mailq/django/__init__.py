"""mailq in a Django project: add "mailq.django" to INSTALLED_APPS, and name `mailq.django.EmailBackend` as backend."""

from mailq.django.backend import EmailBackend

__all__ = ["EmailBackend"]
