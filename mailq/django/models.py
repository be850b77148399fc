"""A model without a table, which gives the dashboard its permissions and its place in the admin."""

from __future__ import annotations

from typing import Any

from django.db import models


class _NoRows(models.Manager):  # type: ignore[misc]
    """`dumpdata` reads every model, even one that Django does not manage."""

    def get_queryset(self) -> Any:
        return super().get_queryset().none()


class Job(models.Model):  # type: ignore[misc]
    id = models.CharField(primary_key=True, max_length=64)

    objects = _NoRows()

    class Meta:
        managed = False
        base_manager_name = "objects"
        default_permissions = ("view", "change")
        verbose_name = verbose_name_plural = "mail and jobs"
