"""A filter for Alembic's autogenerate, which would otherwise drop mailq's tables: no model of the app's has them."""

from __future__ import annotations


def include_object(item: object, name: str | None, kind: str, reflected: bool, compare_to: object) -> bool:
    """For `context.configure(include_object=...)`. A table of the app's own is compared whatever its name."""
    return not (kind == "table" and reflected and compare_to is None and str(name).startswith("mailq_"))
