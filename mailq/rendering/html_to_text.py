"""The text part, made from HTML: paragraphs, links, lists and table rows as a person would type them.

It reads HTML as the inliner's parser writes it out: every element closed, names in lower case, attributes in double
quotes, and only five entities. So it needs no parser of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from mailq.errors import TemplateError
from mailq.rendering.limits import MAX_DEPTH, MAX_OUTPUT, VOID, too_deep

# Until the end, white space in the text is the source's and collapses. Layout is written with these marks.
_LINE, _PARAGRAPH, _BREAK, _SPACE, _AFTER_URL = "\x01", "\x02", "\x03", "\x04", "\x05"
_BLANK = _LINE + _PARAGRAPH + _BREAK + " \t\n\xa0"
_GLUED_TO_URL = re.compile("\x05(?=\\w)")
# Zero-width characters that pad a preheader or prop a spacer open. Inside a word they have a meaning, and stay.
_FILLER = re.compile(r"[\xad\u034f\u200b-\u200d\u2060\ufeff](?<!\S.)[\xad\u034f\u200b-\u200d\u2060\ufeff]*")
_GAP = re.compile("([\x01-\x03][\x01-\x03 ]*)")
_PREFORMATTED = str.maketrans({"\n": _BREAK, " ": _SPACE, "\t": _SPACE * 4})

# A tag with its name and attributes; or, with neither, a comment or an element whose content is not HTML.
_TAG = re.compile(
    r"""<(?: !--(?:[^-]++|-(?!->))*+--> | ![^>]*+>
    | (style|script|title|noscript|iframe|noembed|noframes|xmp)[ >](?:[^<]++|<(?!/\1>))*+</\1>
    | ([^ >]++)([^>"]*+(?:"[^"]*+"[^>"]*+)*+)> )""",
    re.VERBOSE,
)
_AROUND = dict.fromkeys(["div", "center", "section", "article", "header", "footer", "main", "nav", "aside"], _LINE)
_AROUND |= dict.fromkeys(["dt", "dd", "caption", "figcaption", "address", "details", "summary"], _LINE)
_AROUND |= dict.fromkeys(["form", "fieldset", "legend", "button"], _LINE)
_AROUND |= dict.fromkeys(["p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "dl", "figure"], _PARAGRAPH)
_INLINE = {"a", "span", "b", "strong", "i", "em", "small", "font", "label"}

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
                    raise too_deep()
            if (closes and opened) or tag in VOID:
                tag, attributes, start = opened.pop()
                display = _display(attributes) if "display" in attributes or "hidden" in attributes else ""
                if display == "none" or ' data-text="omit"' in attributes:
                    del parts[start:]
                else:
                    if write := _SPECIAL.get(tag):
                        parts[start:] = (write(parts[start:], attributes),)
                    if mark := _AROUND.get(tag) or (display == "block" and tag in _INLINE and _LINE):
                        parts[start:] = (f"{mark}{''.join(parts[start:])}{mark}",)
        if text:
            parts.append(text if text.isascii() else _FILLER.sub("", text))
    text = _GLUED_TO_URL.sub(" ", _laid_out("".join(parts))).replace(_AFTER_URL, "").replace(_SPACE, " ")
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"').replace("&amp;", "&") + "\n"


@lru_cache(maxsize=256)
def _display(attributes: str) -> str:
    """The element's CSS `display`, if it has one; "none" however it is hidden."""
    style: dict[str, str] = {}
    for declaration in _attribute("style", attributes).lower().split(";"):
        name, _, value = map(str.strip, declaration.partition(":"))
        if "!" in value or "!" not in style.get(name, ""):
            style[name] = value
    style = {name: value.partition("!")[0].strip() for name, value in style.items()}
    collapsed = style.get("overflow") == "hidden" and style.get("max-height") in ("0", "0px")
    return "none" if collapsed or ' hidden="' in attributes else style.get("display", "")


def _attribute(name: str, attributes: str) -> str:
    return attributes.partition(f' {name}="')[2].partition('"')[0].strip()


def _laid_out(marked: str) -> str:
    pieces = _GAP.split(" ".join(marked.split()))
    pieces[1::2] = ["\n\n" if _PARAGRAPH in gap or gap.count(_BREAK) > 1 else "\n" for gap in pieces[1::2]]
    return "".join(pieces).replace(" \n", "\n").strip()


def _prefixed(marked: str, first: str, rest: str) -> str:
    lines = _laid_out(marked).split("\n")
    if len(marked) + len(lines) * len(rest) > MAX_OUTPUT:  # each level of nesting indents every line again
        raise TemplateError(f"a quote or a list is over {MAX_OUTPUT >> 20} MB as text; shorten it, or nest it less")
    lines = [first + lines[0], *(rest + line if line else rest.rstrip() for line in lines[1:])]
    return "\n".join(lines).translate(_PREFORMATTED)


def _link(parts: Parts, attributes: str) -> str:
    inner, target = "".join(parts), _attribute("href", attributes).replace("\n", "").replace("\t", "")
    label = inner.strip(_BLANK)
    if not label or target in ("", "mailto:") or target[0] == "#" or label.rstrip("/") == target.rstrip("/"):
        return inner
    if label.rstrip("/") == target.partition(":")[2].strip("/"):  # example.org, or an address for mailto:
        return inner.replace(label, target) if "//" in target else inner
    return inner.replace(label, f"{label} ({target.replace(' ', '%20')}){_AFTER_URL}")


def _row(parts: Parts, attributes: str) -> str:
    cells = [part for part in parts if type(part) is _Item]
    texts = [cell.strip(_BLANK) for cell in cells]
    filled = [index for index, text in enumerate(texts) if text]
    if len(filled) > 1 and _PARAGRAPH not in (line := " | ".join(texts[filled[0] : filled[-1] + 1])):
        return _LINE + line.replace(_LINE, " ").replace(_BREAK, " ") + _LINE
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


def _struck(parts: Parts, attributes: str) -> str:
    """An old price must not read as the price."""
    inner = "".join(parts)
    return inner.replace(words, f"~~{words}~~") if (words := inner.strip(_BLANK)) else inner


def _raised(parts: Parts, attributes: str) -> str:
    """10 with a raised 2 is not 102."""
    inner = "".join(parts)
    return f"^{inner}" if inner[:1].isdigit() else inner


_SPECIAL: dict[str, Callable[[Parts, str], str]] = {
    "a": _link,
    "tr": _row,
    "li": _list_item,
    "ol": _numbered,
    "sup": _raised,
    **dict.fromkeys(["s", "del", "strike"], _struck),
    "ul": lambda parts, _: _list(parts, None),
    "br": lambda parts, _: _BREAK,
    "hr": lambda parts, _: f"{_PARAGRAPH}---{_PARAGRAPH}",
    "img": lambda parts, attributes: _attribute("alt", attributes),
    "pre": lambda parts, _: _PARAGRAPH + "".join(parts).strip("\n").translate(_PREFORMATTED) + _PARAGRAPH,
    "blockquote": lambda parts, _: _PARAGRAPH + _prefixed("".join(parts), "> ", "> ") + _PARAGRAPH,
    **dict.fromkeys(["td", "th"], lambda parts, _: _Item("".join(parts))),
    **dict.fromkeys(["head", "template", "svg", "select"], lambda parts, _: ""),
}
