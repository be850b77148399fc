"""Arguments that `preview` and `merge` share."""

from __future__ import annotations

from pathlib import Path

import click

from mailq.api.content import TemplateName
from mailq.runtime.app import current

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def template_named(name: str) -> TemplateName:
    """A name in the templates folder, or a file as the shell completes it."""
    path = Path(name)
    if not (path.suffix and path.is_file()):
        return name
    folder = current().settings.templates_folder.resolve()
    return path.resolve().relative_to(folder).as_posix() if path.resolve().is_relative_to(folder) else path
