"""`--attach` with a variable in it. A row chooses the file, but never the folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mailq.errors import InvalidMail
from mailq.rendering.templates import Templates

_TAG = re.compile(r"\{[{%]")
_FIXED_TYPE = re.compile(r"\.\w+\Z")


def varies(pattern: str) -> bool:
    return _TAG.search(pattern) is not None


class FilePattern:
    def __init__(self, pattern: str, templates: Templates) -> None:
        pattern = os.path.expanduser(pattern)
        self._name = templates.line(pattern, "--attach")
        folder = os.path.dirname(_TAG.split(pattern)[0])
        if not folder and not _FIXED_TYPE.search(pattern):
            raise InvalidMail("--attach: a row could name any file here; start with a folder, as in 'files/{{ name }}'")
        self._shown, self._folder = folder or "the working folder", Path(folder).resolve()
        if not self._folder.is_dir():
            raise InvalidMail(f"--attach: there is no folder {self._folder}")

    def file_for(self, values: Mapping[str, Any]) -> tuple[Path, str]:
        """The file, and the name to send it under."""
        name = self._name(values)
        if not name.isprintable() or len(name) > 1000:
            raise InvalidMail(f"--attach: {name!r:.200} is not a file name")
        path = Path(os.path.realpath(name))
        if not path.is_relative_to(self._folder):
            raise InvalidMail(f"--attach: {name!r} is outside {self._shown}")
        hidden = any(part.startswith(".") for part in path.relative_to(self._folder).parts)
        if hidden or not os.path.isfile(path):
            raise InvalidMail(f"--attach: there is no file {name!r}" + (" that is not hidden" if hidden else ""))
        return path, os.path.basename(name)
