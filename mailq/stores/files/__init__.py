"""Jobs in a folder of JSON files. docs/files.md describes the layout."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import unquote

from mailq.errors import ConfigError
from mailq.jobs.store import Store


def open_files(url: str, home: Path, file_mode: int) -> Store:
    place = url.partition("://")[2]
    path = unquote(place.removeprefix("localhost") if place.startswith("localhost/") else place)
    if not path.strip("/") or "\0" in path or "?" in place:
        raise ConfigError(
            "QUEUE_URL must name a folder, and takes no options: file://storage/queue or file:///absolute/folder"
        )
    if os.name != "posix":
        raise ConfigError("the file store needs Linux or macOS; remove QUEUE_DRIVER and QUEUE_URL to use SQLite")
    from mailq.stores.files.folder import Folder
    from mailq.stores.files.store import FileStore

    return FileStore(Folder(home / os.path.expanduser(path), file_mode))
