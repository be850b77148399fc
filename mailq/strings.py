"""Subclasses of `str`, such as an enum's members and a template engine's markup, count as their plain value."""

from __future__ import annotations

import sys
from typing import Any


def plain(value: Any) -> Any:
    """A string as an exact `str`, and anything else as it is. `str(value)` would give an enum member's name."""
    if isinstance(value, str):
        return str.__str__(value)
    # Django's lazy strings, such as gettext_lazy's. They take the language that is active now.
    lazy = sys.modules.get("django.utils.functional")
    return str.__str__(str(value)) if lazy and isinstance(value, lazy.Promise) else value


def without_controls(text: str) -> str:
    """With a space for each character that could drive a terminal or start a line."""
    return text if text.isprintable() else "".join([one if one.isprintable() else " " for one in text])


def encode_as_plain(value: object) -> str:
    """An `enc_hook` for msgspec, which refuses subclasses."""
    if isinstance(text := plain(value), str):
        return text
    raise TypeError(f"a {type(value).__name__} is not JSON")
