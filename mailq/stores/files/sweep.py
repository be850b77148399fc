"""A worker's round of the folder: takes in or quarantines what people put there, and clears what crashes left."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from functools import partial
from itertools import islice

from mailq.jobs.record import State
from mailq.stores.files.folder import Folder, is_temporary
from mailq.stores.files.job_files import JobFiles
from mailq.stores.files.search import Search

MAX_FILES = 1000  # files; a fuller folder is left to `counts`, which sees every file
ABANDONED_S = 3600  # after which a file in tmp/ is a dead process's

_NEEDY: tuple[State, ...] = ("waiting", "failed")
_is_hash = re.compile("[0-9a-f]{64}").fullmatch


def sweep(folder: Folder, job_files: JobFiles, search: Search) -> None:
    with folder.opened():
        small = [state for state in _NEEDY if len(list(islice(folder.names(state), MAX_FILES))) < MAX_FILES]
        search.count(small)
        for hash in list(filter(_is_hash, islice(folder.names("blobs"), MAX_FILES))):
            job_files.locked(partial(job_files.free, [hash]))
        for name in list(filter(is_temporary, folder.names("tmp"))):
            if name.startswith("spare-"):  # format 1 kept replaced files for a moment
                job_files.locked(partial(folder.remove, f"tmp/{name}"))
            with suppress(OSError):
                if os.stat(path := f"{folder.path}/tmp/{name}").st_mtime < time.time() - ABANDONED_S:
                    os.unlink(path)
