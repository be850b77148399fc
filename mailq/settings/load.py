"""Gathers the settings, and words their errors without showing a value."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from mailq.errors import ConfigError
from mailq.settings.envfile import find_env_file, home_of, read_env_file
from mailq.settings.model import KEYS, Settings, is_blank

log = logging.getLogger("mailq")


def load_settings(overrides: Mapping[str, Any], defaults: Mapping[str, Any]) -> Settings:
    """`overrides` win over the environment and `.env`; `defaults` fill in what none of them sets."""
    for key in overrides:
        if key not in KEYS:
            guess = _nearest(key.lower(), 0.6)
            raise ConfigError(f"{key} is not a setting" + (f"; did you mean {guess}?" if guess else ""))
    env_file = find_env_file()
    from_file = read_env_file(env_file) if env_file else {}
    _name_near_misses([*from_file, *map(str.lower, os.environ)])
    beneath = {**defaults, **{key: value for key, value in from_file.items() if not is_blank(value)}}
    given: dict[str, Any] = {**overrides, "home": home_of(env_file), "env_file": env_file, "beneath": beneath}
    try:
        return Settings(**given)
    except ValidationError as error:
        problems = error.errors(include_input=False, include_url=False)
    # Raised out here, so that the library's error and the values in it are not chained to ours.
    raise ConfigError(
        "; ".join(
            (f"{str(problem['loc'][0]).upper()}: " if problem["loc"] else "")
            + problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            for problem in problems
        )
    )


def _name_near_misses(keys: Iterable[str]) -> None:
    for key in dict.fromkeys(keys):
        if key not in KEYS and key[:3] in ("mai", "mia", "mal", "que") and (guess := _nearest(key, 0.8)):
            log.warning("%s is not a setting; did you mean %s?", key.upper(), guess.upper())


def _nearest(key: str, cutoff: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(key, KEYS, 1, cutoff)), None)
