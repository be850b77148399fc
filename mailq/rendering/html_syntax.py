"""The syntax of HTML, for the steps that every mail goes through and for which a parser in Python is too slow."""

from __future__ import annotations

import re

from markupsafe import Markup, escape

VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
VOID |= {"basefont", "bgsound", "frame", "keygen"}
RAW_TEXT = ("style", "script", "title", "noscript", "iframe", "noembed", "noframes", "xmp")

# What follows a tag's name, in HTML as anyone may write it. A quote counts only after an equals sign.
ATTRIBUTES = r"""(?:[^>=]++|=\s*+"[^"]*+"|=\s*+'[^']*+'|=)*+"""

# In HTML as the inliner's parser writes it out, with every element closed and every attribute in double quotes:
# a tag, a comment, or a whole element whose content is not HTML. The commonest tags are tried first.
_REST = r"""[^>"]*+(?:"[^"]*+"[^>"]*+)*+>"""
TAG = re.compile(
    rf"""<(?: /[^>]*+> | (?:[a-hj-mo-r]|t[a-hr]){_REST} | !--(?:[^-]++|-(?!->))*+--> | ![^>]*+> | """
    + "".join(f"{name}(?=[ >])(?:[^<]++|<(?!/{name}>))*+</{name}> | " for name in RAW_TEXT)
    + f"{_REST} )",
    re.VERBOSE,
)

_NEEDS_ESCAPING = re.compile("[&<>\"']")
# U+10FEFE stands for a Jinja tag, which may touch a name.
_ATTRIBUTE = re.compile(r"""([^\s/>=\U0010fefe]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]*+)))?""")


def escaped(value: object) -> str:
    """As markupsafe's `escape`, but it makes no new Markup of text that needs no change, which is most of its time."""
    if type(value) is Markup or (type(value) is str and not _NEEDS_ESCAPING.search(value)):
        return value
    return escape(value)


def name_of(tag: str) -> str:
    """Of what `TAG` matched. An end tag's starts with a slash; a comment and raw text have none."""
    name = tag[1:].partition(" ")[0].partition(">")[0]
    return "" if name[0] == "!" or name in RAW_TEXT else name


def attributes_in(tag: str) -> list[re.Match[str]]:
    """Those of one start tag. In each match group 1 is the name, and the last group is the value if it has one."""
    return list(_ATTRIBUTE.finditer(tag))[1:]


def values_of(tag: str) -> dict[str, str]:
    """By the attributes' names in lower case."""
    return {one[1].lower(): one[2] or one[3] or one[4] or "" for one in reversed(attributes_in(tag))}
