"""The libraries that only the pages need."""

from __future__ import annotations

from importlib.util import find_spec

from mailq.errors import ConfigError


def require(feature: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ConfigError(f"{feature} needs the dashboard extra: pip install '.[dashboard]'")
