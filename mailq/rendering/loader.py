"""The template loader. It looks in the user's folder, then among the built-in templates."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from jinja2 import BaseLoader, Environment, TemplateNotFound
from jinja2.loaders import split_template_path

from mailq.errors import TemplateError
from mailq.rendering.assets import Assets, read_text, stamp

_PACKAGE = Path(__file__).parent.parent
# A wheel holds them inside the package, a checkout beside it.
BUILT_IN = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"

KINDS = (".html", ".md", ".txt")
OURS = "mailq/"  # keeps the built-in layout apart from a web site's layout.html in the same folder
ORIGINAL = "built-in:"  # what a template means when it extends its own name

_PARTS = re.compile(r"(^|/)([_.]|(layout|macros|base)\.|(layouts|partials|includes|mailq)/)")


class Loader(BaseLoader):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.assets = Assets((folder, BUILT_IN))
        self._roots = (f"{folder}{os.sep}", f"{BUILT_IN}{os.sep}")

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        name = "/".join(split_template_path(template.removeprefix(ORIGINAL)))
        places = [self._roots[0] + name, self._roots[1] + name.removeprefix(OURS)]
        watched: dict[str, object] = {}
        for path in places[template.startswith(ORIGINAL) :]:
            watched[path] = stamp(path)
            if os.path.isfile(path):
                self.assets.watched[path] = watched  # compiling adds the stylesheets and images that it names
                return read_text(path), path, lambda: all(stamp(file) == then for file, then in watched.items())
        raise TemplateNotFound(template, f"there is no template {template!r} in {self.folder}")

    def find(self, name: str, locale: str | None) -> tuple[str | None, str | None]:
        """The HTML or Markdown file and the text file for a mail. Both are from one folder and in one language."""
        stem, kinds = _split(name)
        for root in self._roots:
            for variant in _variants(stem, locale):
                found = [variant + kind for kind in kinds if os.access(root + variant + kind, os.F_OK)]
                if found:
                    text = found.pop() if found[-1].endswith(".txt") else None
                    return (found[0] if found else None), text
        raise self._missing(name)

    def translations(self, name: str) -> list[str]:
        stem = _split(name)[0]
        return [other for other in _names(self.folder, f"{glob.escape(stem)}.*") if other != stem]

    def names(self) -> list[str]:
        """Every mail, the user's first. Layouts and parts are left out."""
        return list(dict.fromkeys(_names(self.folder, "**/*") + _names(BUILT_IN, "*")))

    def sample_file(self, name: str, locale: str | None) -> Path | None:
        """The JSON file beside the template. A translation may share the original's."""
        stem = _split(name)[0]
        variants = [*_variants(stem, locale), stem.rpartition(".")[0] or stem]
        paths = (Path(f"{root}{variant}.json") for root in self._roots for variant in variants)
        return next(filter(Path.is_file, paths), None)

    def _missing(self, name: str) -> TemplateError:
        import difflib

        names = self.names()
        if translations := self.translations(name):
            advice = f"only {', '.join(translations)}; choose a locale, or add one for all others"
        elif guesses := difflib.get_close_matches(name, names, 1):
            advice = f"did you mean {guesses[0]!r}?"
        else:
            advice = f"there are {', '.join(names[:20])}"
        return TemplateError(f"no template {name!r} (.html, .md or .txt) in {self.folder} (MAIL_TEMPLATES); {advice}")


def _names(root: Path, pattern: str) -> list[str]:
    files = (path.relative_to(root).as_posix() for path in root.glob(pattern) if path.suffix in KINDS)
    return sorted({file.rpartition(".")[0] for file in files if not _PARTS.search(file)})


def _split(name: str) -> tuple[str, tuple[str, ...]]:
    if not (isinstance(name, str) and 0 < len(name) < 500 and name.isprintable()):
        raise TemplateError(f"{name!r:.100} is not a template's name; give one like 'welcome'")
    if name.startswith("/") or "\\" in name or ".." in name.split("/"):
        raise TemplateError(f"{name!r} is outside the templates folder; give a name like 'billing/receipt'")
    if name.endswith(KINDS):
        stem, _, kind = name.rpartition(".")
        return stem, (".txt",) if kind == "txt" else (f".{kind}", ".txt")
    return name, KINDS


def _variants(stem: str, locale: str | None) -> Iterator[str]:
    """For de-AT: welcome.de-AT, its other spellings, welcome.de, welcome."""
    while locale:
        for spelling in dict.fromkeys([locale, locale.lower(), locale.replace("-", "_")]):
            yield f"{stem}.{spelling}"
        locale = locale.rpartition("-")[0]
    yield stem
