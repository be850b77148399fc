"""Subclasses of `str`, such as an enum's members and a template engine's markup, count as their plain value."""

from __future__ import annotations

from typing import Any


def plain(value: Any) -> Any:
    """A string as an exact `str`, and anything else as it is. `str(value)` would give an enum member's name."""
    return str.__str__(value) if isinstance(value, str) else value


def encode_as_plain(value: object) -> str:
    """An `enc_hook` for msgspec, which refuses subclasses."""
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")
