"""Numbers, times and text as the pages show them."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
from markupsafe import Markup

from mailq.words import counted, span

_URL = re.compile(r"""(https?://[^\s<>"]*[^\s<>"'.,;:!?)\]])""")
_LAST_DATE = 253_402_300_799_000  # the end of the year 9999


def iso(at: int) -> str:
    return datetime.fromtimestamp(min(max(at, 0), _LAST_DATE) / 1000, UTC).isoformat(timespec="seconds")


def ago(at: int, now: int) -> str:
    distance_s = abs(now - at) // 1000
    return "just now" if distance_s < 2 else f"{span(distance_s)} ago" if at < now else f"in {span(distance_s)}"


def size(count: int) -> str:
    if count < 1024:
        return counted(count, "byte")
    return f"{count / 1024:.0f} KB" if count < 1 << 20 else f"{count / (1 << 20):.1f} MB"


def as_json(value: object) -> str:
    """A string has no quotes."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def linked(text: str) -> Markup:
    """Plain text, escaped, in which web addresses can be clicked."""
    link = Markup('<a href="{0}" target="_blank" rel="noreferrer">{0}</a>')
    return Markup().join(link.format(piece) if n % 2 else piece for n, piece in enumerate(_URL.split(text)))


def with_code(text: str) -> Markup:
    """Plain text, escaped, in which what stands between backticks is set as code."""
    pieces = re.split("`([^`]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(piece) if n % 2 else piece for n, piece in enumerate(pieces))


FILTERS: dict[str, Callable[..., Any]] = {"n": "{:,}".format} | {
    function.__name__: function for function in (span, iso, ago, size, counted, as_json, linked, with_code)
}
