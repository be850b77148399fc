"""The text part, made from HTML: paragraphs, links, lists and table rows as a person would type them."""

from __future__ import annotations

import re
from collections.abc import Callable

from selectolax.lexbor import LexborHTMLParser, LexborNode

# Until the end, white space in the text is the source's and collapses. Layout is written with these marks.
_LINE, _PARAGRAPH, _BREAK, _SPACE = "\x01", "\x02", "\x03", "\x04"
_MARKS = _LINE + _PARAGRAPH + _BREAK

_UNSEEN = '[hidden],[data-text="omit"],[style*="display:none" i],[style*="display: none" i]'
_SILENT = frozenset(["style", "script", "template", "title", "svg", "select", "-comment"])
_AROUND = dict.fromkeys(["div", "center", "section", "article", "header", "footer", "main", "nav", "aside"], _LINE)
_AROUND |= dict.fromkeys(["dt", "dd", "li", "caption", "figcaption", "address", "details", "summary"], _LINE)
_AROUND |= dict.fromkeys(["p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "dl", "figure"], _PARAGRAPH)
_GAP = re.compile("([\x01-\x03][\x01-\x03 ]*)")
_PREFORMATTED = str.maketrans({"\n": _BREAK, " ": _SPACE, "\t": _SPACE * 4})


def text_from_html(html: str) -> str:
    body = LexborHTMLParser(html).body
    if body is None:
        return ""
    for node in reversed(body.css(_UNSEEN)):
        node.remove()
    return _laid_out(_inside(body)).replace(_SPACE, " ") + "\n"


def _inside(parent: LexborNode) -> str:
    pieces = []
    for node in parent.iter(include_text=True):
        tag = node.tag or ""
        if tag == "-text":
            pieces.append(node.text_content or "")
        elif special := _SPECIAL.get(tag):
            pieces.append(special(node))
        elif mark := _AROUND.get(tag):
            pieces += mark, _inside(node), mark
        elif tag not in _SILENT:
            pieces.append(_inside(node))
    return "".join(pieces)


def _laid_out(marked: str) -> str:
    pieces = _GAP.split(" ".join(marked.split()))
    pieces[1::2] = ["\n\n" if _PARAGRAPH in gap or gap.count(_BREAK) > 1 else "\n" for gap in pieces[1::2]]
    return "".join(pieces).replace(" \n", "\n").strip()


def _prefixed(marked: str, first: str, rest: str) -> str:
    lines = _laid_out(marked).split("\n")
    lines = [first + lines[0], *(rest + line if line else rest.rstrip() for line in lines[1:])]
    return "\n".join(lines).translate(_PREFORMATTED)


def _link(node: LexborNode) -> str:
    inner = _inside(node)
    target = (node.attrs.get("href") or "").strip()
    label = inner.strip().strip(_MARKS + " \n")
    if not label or not target or target[0] == "#" or label.rstrip("/") == target.rstrip("/"):
        return inner
    if label.rstrip("/") == target.partition(":")[2].strip("/"):  # example.org, or an address for mailto:
        return inner.replace(label, target) if "//" in target else inner
    return inner.replace(label, f"{label} ({target.replace(' ', '%20')})")


def _row(node: LexborNode) -> str:
    cells = [_inside(cell) for cell in node.iter()]
    if len(cells) > 1:
        texts = [cell.strip().strip(_MARKS + " \n\t") for cell in cells]
        line = (
            " | ".join(texts).removeprefix(" | ").removesuffix(" | ") if sum(map(bool, texts)) > 1 else "".join(texts)
        )
        if _PARAGRAPH not in line:  # else the cells are columns of a layout, to be read one after the other
            return _LINE + (_GAP.sub(" ", line) if _BREAK in line or _LINE in line else line) + _LINE
    return _LINE + _PARAGRAPH.join(cells) + _LINE


def _list(node: LexborNode) -> str:
    start = node.attrs.get("start") or ""
    number = int(start) if start.isdecimal() and len(start) < 10 else 1
    items = []
    for child in node.iter():
        if child.tag == "li":
            bullet = f"{number}. " if node.tag == "ol" else "- "
            items.append(_prefixed(_inside(child), bullet, " " * len(bullet)))
            number += 1
        elif child.tag not in _SILENT:
            items.append(_prefixed(_SPECIAL.get(child.tag or "", _inside)(child), "  ", "  "))
    mark = _LINE if node.parent and node.parent.tag == "li" else _PARAGRAPH
    return mark + _LINE.join(items) + mark


_SPECIAL: dict[str, Callable[[LexborNode], str]] = {
    "a": _link,
    "tr": _row,
    "ul": _list,
    "ol": _list,
    "br": lambda node: _BREAK,
    "hr": lambda node: f"{_PARAGRAPH}---{_PARAGRAPH}",
    "img": lambda node: node.attrs.get("alt") or "",
    "pre": lambda node: _PARAGRAPH + node.text().strip("\n").translate(_PREFORMATTED) + _PARAGRAPH,
    "blockquote": lambda node: _PARAGRAPH + _prefixed(_inside(node), "> ", "> ") + _PARAGRAPH,
}
