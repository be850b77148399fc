"""The text part, made from HTML: paragraphs, links, lists and table rows as a person would type them.

It reads HTML as the inliner's parser writes it out: every element closed, names in lower case, attributes in double
quotes, and only five entities. So it needs no parser of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from mailq.errors import TemplateError

MAX_DEPTH = 500

# Until the end, white space in the text is the source's and collapses. Layout is written with these marks.
_LINE, _PARAGRAPH, _BREAK, _SPACE = "\x01", "\x02", "\x03", "\x04"
_BLANK = _LINE + _PARAGRAPH + _BREAK + " \t\n\xa0"
_GAP = re.compile("([\x01-\x03][\x01-\x03 ]*)")
_PREFORMATTED = str.maketrans({"\n": _BREAK, " ": _SPACE, "\t": _SPACE * 4})

# A tag with its name and attributes; or, with neither, a comment or an element whose content is not HTML.
_TAG = re.compile(
    r"""<(?: !--(?:[^-]++|-(?!->))*+--> | ![^>]*+>
    | (style|script|title|noscript|iframe|noembed|noframes|xmp)[ >](?:[^<]++|<(?!/\1>))*+</\1>
    | ([^ >]++)([^>"]*+(?:"[^"]*+"[^>"]*+)*+)> )""",
    re.VERBOSE,
)
_HIDDEN = re.compile(r' hidden=| data-text="omit"|display: ?none', re.IGNORECASE)
_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"]
)
_AROUND = dict.fromkeys(["div", "center", "section", "article", "header", "footer", "main", "nav", "aside"], _LINE)
_AROUND |= dict.fromkeys(["dt", "dd", "caption", "figcaption", "address", "details", "summary"], _LINE)
_AROUND |= dict.fromkeys(["p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "dl", "figure"], _PARAGRAPH)

Parts = list[str]  # the text of an element's children


class _Item(str):
    """The text of a cell or a list item, as against the white space between them."""


class _List(str):
    """The text of a list, which inside an item follows on the next line."""


def text_from_html(html: str) -> str:
    pieces = iter(_TAG.split(html.replace("&nbsp;", "\xa0")))
    parts: Parts = [next(pieces)]
    opened: list[tuple[str, str, int]] = []
    for _, tag, attributes, text in zip(pieces, pieces, pieces, pieces, strict=True):
        if tag:
            if not (closes := tag[0] == "/"):
                opened.append((tag, attributes, len(parts)))
                if len(opened) > MAX_DEPTH:
                    raise TemplateError(f"the HTML is nested too deeply, over {MAX_DEPTH} elements")
            if (closes and opened) or tag in _VOID:
                tag, attributes, start = opened.pop()
                if ("none" in attributes or "hidden" in attributes or "omit" in attributes) and _HIDDEN.search(
                    attributes
                ):
                    del parts[start:]
                elif mark := _AROUND.get(tag):
                    parts[start:] = (f"{mark}{''.join(parts[start:])}{mark}",)
                elif write := _SPECIAL.get(tag):
                    parts[start:] = (write(parts[start:], attributes),)
        if text:
            parts.append(text)
    text = _laid_out("".join(parts)).replace(_SPACE, " ")
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"').replace("&amp;", "&") + "\n"


def _attribute(name: str, attributes: str) -> str:
    return attributes.partition(f' {name}="')[2].partition('"')[0].strip()


def _laid_out(marked: str) -> str:
    pieces = _GAP.split(" ".join(marked.split()))
    pieces[1::2] = ["\n\n" if _PARAGRAPH in gap or gap.count(_BREAK) > 1 else "\n" for gap in pieces[1::2]]
    return "".join(pieces).replace(" \n", "\n").strip()


def _prefixed(marked: str, first: str, rest: str) -> str:
    lines = _laid_out(marked).split("\n")
    lines = [first + lines[0], *(rest + line if line else rest.rstrip() for line in lines[1:])]
    return "\n".join(lines).translate(_PREFORMATTED)


def _link(parts: Parts, attributes: str) -> str:
    inner, target = "".join(parts), _attribute("href", attributes)
    label = inner.strip(_BLANK)
    if not label or target in ("", "mailto:") or target[0] == "#" or label.rstrip("/") == target.rstrip("/"):
        return inner
    if label.rstrip("/") == target.partition(":")[2].strip("/"):  # example.org, or an address for mailto:
        return inner.replace(label, target) if "//" in target else inner
    return inner.replace(label, f"{label} ({target.replace(' ', '%20')})")


def _row(parts: Parts, attributes: str) -> str:
    cells = [part for part in parts if type(part) is _Item]
    texts = [cell.strip(_BLANK) for cell in cells]
    if len(texts) - texts.count("") > 1 and _PARAGRAPH not in (line := " | ".join(texts)):
        line = line.replace(_LINE, " ").replace(_BREAK, " ").removeprefix(" | ").removesuffix(" | ")
        return _LINE + line + _LINE
    return _LINE + _LINE.join(cells) + _LINE  # the columns of a layout, to be read one after the other


def _list(parts: Parts, number: int | None) -> str:
    items = []
    for part in parts:
        if type(part) is _Item:
            bullet, number = ("- ", None) if number is None else (f"{number}. ", number + 1)
            items.append(_prefixed(part, bullet, " " * len(bullet)))
        elif part.strip(_BLANK):
            items.append(_prefixed(part, "  ", "  "))
    return _List(_PARAGRAPH + _LINE.join(items) + _PARAGRAPH)


def _list_item(parts: Parts, attributes: str) -> str:
    return _Item(_LINE + "".join(f"{_LINE}{part[1:-1]}{_LINE}" if type(part) is _List else part for part in parts))


def _numbered(parts: Parts, attributes: str) -> str:
    start = _attribute("start", attributes)
    return _list(parts, int(start) if start.isdecimal() and len(start) < 10 else 1)


_SPECIAL: dict[str, Callable[[Parts, str], str]] = {
    "a": _link,
    "tr": _row,
    "li": _list_item,
    "ol": _numbered,
    "ul": lambda parts, _: _list(parts, None),
    "br": lambda parts, _: _BREAK,
    "hr": lambda parts, _: f"{_PARAGRAPH}---{_PARAGRAPH}",
    "img": lambda parts, attributes: _attribute("alt", attributes),
    "pre": lambda parts, _: _PARAGRAPH + "".join(parts).strip("\n").translate(_PREFORMATTED) + _PARAGRAPH,
    "blockquote": lambda parts, _: _PARAGRAPH + _prefixed("".join(parts), "> ", "> ") + _PARAGRAPH,
    **dict.fromkeys(["td", "th"], lambda parts, _: _Item("".join(parts))),
    **dict.fromkeys(["head", "template", "svg", "select"], lambda parts, _: ""),
}
