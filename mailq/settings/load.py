"""Gathers the settings from code, the environment and `.env`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from mailq.errors import ConfigError
from mailq.settings.envfile import find_env_file, home_of, read_env_file
from mailq.settings.model import KEYS, Settings
from mailq.settings.named import chain, key_of
from mailq.settings.problems import checked
from mailq.settings.relay import RELAY_KEYS
from mailq.settings.types import is_blank

Values = Mapping[str, Any]

_RELAY_ENDINGS = tuple(key.removeprefix("mail") for key in RELAY_KEYS)

log = logging.getLogger("mailq")


def load_settings(overrides: Values, defaults: Values | Callable[[Values], Values] | None = None) -> Settings:
    """`overrides` win over the environment and `.env`. `defaults` fill in the rest; a function is told what is set."""
    env_file = find_env_file()
    from_file = read_env_file(env_file) if env_file else {}
    environment = {key.lower(): value for key, value in os.environ.items()}
    if callable(defaults):
        given = [item for layer in (from_file, environment, overrides) for item in layer.items()]
        defaults = defaults({key: value for key, value in given if key in KEYS and not is_blank(value)})
    beneath = {**(defaults or {}), **{key: value for key, value in from_file.items() if not is_blank(value)}}
    everything = {**beneath, **{key: value for key, value in environment.items() if value}, **overrides}
    relay_keys = {key: value for key, value in everything.items() if _relay_named_by(key) and not is_blank(value)}
    names = {_relay_named_by(key) for key in relay_keys if key.endswith(("_host", "_driver"))}
    for key in overrides:
        if key not in KEYS and not (_relay_named_by(key) in names or _is_listed(key, everything)):
            guess = _nearest(key.lower(), _known(names), 0.6)
            raise ConfigError(f"{key} is not a setting" + (f"; did you mean {guess}?" if guess else ""))
    unlisted = [key for key in (*from_file, *environment) if not _is_listed(key, everything)]
    for slip in (slips := tuple(_near_misses(unlisted, _known(names)))):
        log.warning("%s", slip)
    found = {"home": home_of(env_file), "env_file": env_file, "relay_keys": relay_keys, "beneath": beneath}
    settings = checked(Settings, {**overrides, **found, "near_misses": slips})
    chain(settings)  # so that a mistake in the last relay shows now, and not when the first goes down
    return settings


def _relay_named_by(key: str) -> str:
    """`backup` for `mail_backup_host`. Empty for a key of any other kind."""
    if key in KEYS or not key.startswith("mail_"):
        return ""
    return next((key.removesuffix(end)[5:] for end in _RELAY_ENDINGS if key.endswith(end)), "")


def _is_listed(key: str, everything: Values) -> bool:
    """Whether it is a key of a relay in MAIL_RELAYS."""
    name = _relay_named_by(key)
    return bool(name) and name in str(everything.get("mail_relays") or "").lower().replace("-", "_")


def _known(relays: Iterable[str]) -> set[str]:
    return {*KEYS, *(key_of(name, key) for name in relays for key in RELAY_KEYS)}


def _near_misses(keys: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for key in dict.fromkeys(keys):
        if key not in known and key[:3] in ("mai", "mia", "mal", "que") and (guess := _nearest(key, known, 0.8)):
            yield f"{key.upper()} is not a setting; did you mean {guess.upper()}?"


def _nearest(key: str, known: Collection[str], cutoff: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(key, sorted(known), 1, cutoff)), None)
