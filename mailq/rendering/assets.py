"""The stylesheets and images that a template names.

They are read when the template is compiled, from its literal text, so no value can make mailq read a file.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from mailq.errors import InvalidMail, TemplateError
from mailq.message.attachment import load_attachment
from mailq.rendering.rendered import Image

MAX_FILE = 25 << 20

_LOCAL = r"(?![a-z][\w+.-]*:|//)"
_PICTURE = rf"""(?!\s){_LOCAL}[^"'<>()\n?]{{1,300}}\.(?:png|jpe?g|gif|webp|svg|avif|bmp|ico)(?:\?[\w=&.-]*)?"""
_REFERENCE = re.compile(
    rf"""<!--(?!\[if|<!|>)(?:(?!<!--).)*?-->
    | (?P<link><link\s[^<>]*>)
    | @import\s+(?:url\(\s*)?["']?(?P<css>{_LOCAL}[^"'()\s;]{{1,300}}\.css)["']?\s*\)?\s*;
    | (?<![\w?&;/.-])(?:src|background)\s*=\s*["']?(?P<attribute>{_PICTURE})(?=["'\s>])
    | \burl\(\s*["']?(?P<url>{_PICTURE})(?=["']?\s*\))
    | \]\((?P<markdown>{_PICTURE})(?=[\s)])""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""")
_CID = re.compile(r"cid:([0-9a-f]{32}@mailq)")


def stamp(path: str) -> object:
    """Changes when the file does."""
    if not os.access(path, os.F_OK):
        return None
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size, status.st_ino


def read_text(path: str | Path) -> str:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise TemplateError(f"can't read {path}: {error.strerror}") from None
    if "\0" in text:
        raise TemplateError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text


class BadAsset(TemplateError):
    def __init__(self, message: str, lines_down: int) -> None:
        super().__init__(message)
        self.lines_down = lines_down


class Assets:
    def __init__(self, roots: tuple[Path, ...]) -> None:
        self._roots = [Path(os.path.abspath(root)) for root in roots]
        self._images: dict[str, Image] = {}
        self.watched: dict[str, dict[str, object]] = {}  # for each template, the stamps of the files behind it

    def take_in(self, text: str, template: str, within: tuple[Path, ...] = ()) -> str:
        """Literal text of `template`, with its stylesheets written out and its images named by content id."""
        beside = (within[-1] if within else Path(template)).parent

        def locate(reference: str) -> Path:
            name = unquote(reference.partition("?")[0]).lstrip("/")
            for folder in (beside, *self._roots):
                path = Path(os.path.abspath(folder / name))
                if any(map(path.is_relative_to, self._roots)) and os.path.isfile(path):
                    self.watched.get(template, {})[str(path)] = stamp(str(path))
                    return path
            raise TemplateError(f"{reference!r} is not in {self._roots[0]}; put it there, or give its https:// URL")

        def stylesheet(reference: str) -> str:
            path = locate(reference)
            return "" if path in within else self.take_in(read_text(path), template, (*within, path))

        def rewrite(match: re.Match[str]) -> str:
            if match["css"]:
                return stylesheet(match["css"])
            if match["link"]:
                link = {name.lower(): value.strip("\"'") for name, value in _ATTRIBUTE.findall(match["link"])}
                if link.get("rel", "").lower() != "stylesheet" or not re.match(f"(?i){_LOCAL}.", link.get("href", "")):
                    return match[0]
                media = f' media="{link["media"]}"' if link.get("media", "all") != "all" else ""
                return f"<style{media}>{stylesheet(link['href'])}</style>"
            if kind := match.lastgroup:
                return f"{match.string[match.start() : match.start(kind)]}cid:{self._embed(locate(match[kind]))}"
            return match[0]

        def placed(match: re.Match[str]) -> str:
            try:
                return rewrite(match)
            except TemplateError as error:
                raise BadAsset(str(error), text.count("\n", 0, match.start())) from None

        return _REFERENCE.sub(placed, text)

    def shown_in(self, html: str) -> tuple[Image, ...]:
        if not self._images:
            return ()
        return tuple(self._images[cid] for cid in dict.fromkeys(_CID.findall(html)) if cid in self._images)

    def _embed(self, path: Path) -> str:
        if path.stat().st_size > MAX_FILE:
            raise TemplateError(f"{path} is over {MAX_FILE >> 20} MB; make it smaller, or give its https:// URL")
        try:
            file, data = load_attachment(path, None, None, None, MAX_FILE)
        except InvalidMail as error:
            raise TemplateError(str(error)) from None
        # Named by its hash: the same in every run, and no value can name an image that its author has not seen.
        cid = f"{file.hash[:32]}@mailq"
        self._images[cid] = Image(replace(file, cid=cid), data)
        return cid
