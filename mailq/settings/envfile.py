"""Finds and reads the `.env` file."""

from __future__ import annotations

import io
import os
import re
import stat
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from mailq.errors import ConfigError

MAX_BYTES = 1 << 20

_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'([^']*)'\s*(#.*\s*)?")
_CONTROL = re.compile("[\x00-\x1f]")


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


def read_env_file(path: Path) -> dict[str, str]:
    """Keys in lower case. Values are taken as written: `$` expands nothing."""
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
    for binding in parse_stream(io.StringIO(text.replace("\n\ufeff", "\n"))):  # files get joined, marks and all
        written = binding.original.string.lstrip()
        if advice := _fault(binding, written):
            line = binding.original.line + binding.original.string.removesuffix(written).count("\n")
            raise ConfigError(f"{path}, line {line}: {advice}")
        if binding.key and binding.value is not None:
            literal = _SINGLE_QUOTED.fullmatch(written)  # the parser would halve its backslashes
            values[binding.key.lower()] = literal[1] if literal else binding.value
    return values


def _fault(binding: Binding, written: str) -> str | None:
    """What is wrong with an entry, if it would lose or change one of our settings."""
    first, *swallowed = written.rstrip().split("\n")  # an unclosed quote runs on to the next quote
    if any(map(_is_ours, swallowed)) or (_is_ours(first) and (swallowed or binding.error or binding.value is None)):
        return "write it as KEY=value, and close any quote that it opens"
    if _is_ours(first) and set(_CONTROL.findall(binding.value or "")) - set(first):
        return "between double quotes a backslash starts an escape, such as \\n; use single quotes"
    return None


def _is_ours(line: str) -> bool:
    return line.strip().removeprefix("export").lstrip().upper().startswith(("MAIL_", "QUEUE_", "MAILQ_"))


def home_of(env_file: Path | None) -> Path:
    # Followed if it is a link, so that the releases of one app share a queue.
    return env_file.resolve().parent if env_file else Path.cwd()


def find_app() -> tuple[Path, tuple[str, ...]]:
    """The home folder and QUEUE_APP, whatever state the other settings are in."""
    env_file = find_env_file()
    names = os.environ.get("QUEUE_APP") or (read_env_file(env_file) if env_file else {}).get("queue_app", "")
    return home_of(env_file), tuple(name for name in names.replace(",", " ").split() if name.lower() != "null")
