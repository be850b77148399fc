"""One value as `.env` spells it: quotes, a comment, and references such as `${APP_NAME}`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from mailq.errors import ConfigError

QUOTED = r"""'[^'\n]*'(?=[^\S\n]*(?:#|$))|'(?:[^'\\]|\\[\s\S])*+'|"(?:[^"\\]|\\[\s\S])*+\""""

_QUOTED_VALUE = re.compile(rf"\s*({QUOTED})\s*(?:#.*\s*)?")
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SECRETS = ("_key", "_password", "_secret", "_token")


class Value(NamedTuple):
    text: str
    quote: str = ""


def parse_value(written: str) -> Value | None:
    """What follows the `=`. None if a quote is left open, or has more than a comment after it."""
    if not written.lstrip().startswith(("'", '"')):
        return Value(re.split(r"\s#", written)[0].strip())
    if not (match := _QUOTED_VALUE.fullmatch(written)):
        return None
    quote, text = match[1][0], match[1][1:-1]
    if quote == '"' or "'" in text:
        text = re.sub(rf"\\([\\'{quote}])", r"\1", text)
    return Value(text, quote)


def from_environment(key: str, text: str, in_file: Mapping[str, Value]) -> Value:
    """Undoes what another reader of `.env` has done on the way into the environment."""
    if (entry := in_file.get(key)) and (text == entry.text or (_is_literal(key, entry) and text == _as_loaded(entry))):
        return entry
    # `docker run --env-file` passes on all that follows the `=`.
    if (value := parse_value(text)) and value.quote:
        return value
    return Value(text if key.endswith((*_SECRETS, "_from_name")) else re.split(r"(?:^|\s)#\s", text)[0])


def expand(key: str, value: Value, in_file: Mapping[str, Value], within: tuple[str, ...] = ()) -> str:
    """Fills in references, from the environment or else the file."""
    if _is_literal(key, value):
        return value.text
    within = (*within, key)

    def look_up(reference: re.Match[str]) -> str:
        name, default = reference[1].lower(), reference[2]
        found = in_file.get(name)
        if reference[1] in os.environ:
            text = os.environ[reference[1]]
            found = parsed if (parsed := parse_value(text)) and parsed.quote else Value(text, "'")
        if found and name not in within:
            return expand(name, found, in_file, within) or default or ""
        if default is None:
            what = "a variable" if key.endswith(_SECRETS) else reference[0]
            raise ConfigError(
                f"{within[0].upper()} refers to {what}, which is not set. Set that, or put the value in single quotes"
                " to have it taken as written"
            )
        return default

    return _REFERENCE.sub(look_up, value.text)


def _is_literal(key: str, value: Value) -> bool:
    """A secret may hold any characters, so it is a reference only if it is nothing else."""
    return value.quote == "'" or (key.endswith(_SECRETS) and not _REFERENCE.fullmatch(value.text))


def _as_loaded(entry: Value) -> str:
    """What `load_dotenv()`, which Flask calls by itself, makes of an entry whatever its quotes."""
    text = entry.text.replace("\\\\", "\\") if entry.quote == "'" else entry.text
    return _REFERENCE.sub(lambda reference: os.environ.get(reference[1], reference[2] or ""), text)
