"""Finds and reads the `.env` file.

python-dotenv would change some passwords, and drop a line that it can't read without raising.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from mailq.errors import ConfigError
from mailq.settings.types import is_blank
from mailq.settings.values import QUOTED, Value, expand, from_environment, parse_value

MAX_BYTES = 1 << 20

_ENTRY = re.compile(rf"^[^\S\n]*(?:export[ \t]+)?'?([^\s=#']+)'?[^\S\n]*(?:=([^\S\n]*(?:{QUOTED})?.*))?", re.MULTILINE)
_OURS = re.compile(r"^\s*(export\s+)?'?(MAILQ?|QUEUE)_", re.IGNORECASE | re.MULTILINE)
_ESCAPE = re.compile(r"\\[abfnrtv]")


def find_env_file() -> Path | None:
    if named := os.environ.get("MAILQ_ENV_FILE"):
        return Path(named).expanduser().absolute()
    start = Path.cwd()
    for folder in (start, *start.parents):
        # Anyone could have left a file in such a folder, to have the mail sent by way of their server.
        if folder != start and folder.stat().st_mode & stat.S_IWOTH:
            continue
        if os.path.isfile(folder / ".env"):
            return folder / ".env"
    return None


def read_env_file(path: Path) -> dict[str, Value]:
    """Every entry, by its key in lower case. Only one that would lose or change a setting of ours is an error."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8")
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path} is over 1 MB, so it is hardly a .env file")
    values = {}
    for entry in _ENTRY.finditer(text.replace("\n\ufeff", "\n")):  # files get joined, marks and all
        key, written = entry.groups()
        value = None if written is None else parse_value(written)
        if _OURS.search(entry[0]) and (advice := _fault(written, value)):
            line = entry.string.count("\n", 0, entry.start()) + 1
            raise ConfigError(f"{path}, line {line}: {advice}")
        if value:
            values[key.lower()] = value
    return values


def _fault(written: str, value: Value | None) -> str | None:
    if not value or "\n" in written:  # an unclosed quote runs on to the next quote
        return "write it as KEY=value, and close any quote that it opens"
    if value.quote == '"' and _ESCAPE.search(written.replace("\\\\", "")) and _ESCAPE.search(value.text):
        return "between double quotes a backslash starts an escape, such as \\n; use single quotes"
    return None


def folders_of(env_file: Path | None) -> dict[str, Path]:
    """They differ where each release of an app has a link to one `.env`: the releases share a queue, but not code."""
    if not env_file:
        return {"home": Path.cwd(), "app_folder": Path.cwd()}
    return {"home": env_file.resolve().parent, "app_folder": env_file.parent.resolve()}


def find_app() -> tuple[Path, tuple[str, ...]]:
    """The app's folder and QUEUE_APP, whatever state the other settings are in."""
    env_file = find_env_file()
    in_file = read_env_file(env_file) if env_file else {}
    names = expand("queue_app", (in_file | read_environment(in_file)).get("queue_app", Value("")), in_file)
    return folders_of(env_file)["app_folder"], () if is_blank(names) else tuple(names.replace(",", " ").split())


def read_environment(in_file: Mapping[str, Value]) -> dict[str, Value]:
    return {key.lower(): from_environment(key.lower(), text, in_file) for key, text in os.environ.items() if text}
