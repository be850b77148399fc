"""What inlining must know of CSS properties: which ones set the same thing, and which values need a fallback."""

from __future__ import annotations

import re
from functools import lru_cache

import tinycss2

from mailq.rendering.css import Declaration

_VENDOR = re.compile(r"^-\w+-")
_PIXELS = re.compile(r"[\d.]+(?:px|%)")
_SIDES = {"top", "right", "bottom", "left"}
_BORDER_PARTS = {"width", "style", "color"}
_NOT_A_BORDER = {"radius", "collapse", "spacing"}
# Shorthands and other names whose longhands don't start with their own name.
_ALSO_SETS = {
    "font": {"line-height"},
    "inset": _SIDES,
    "gap": {"row-gap", "column-gap"},
    "columns": {"column-width", "column-count"},
    "flex-flow": {"flex-direction", "flex-wrap"},
    "place-items": {"align-items", "justify-items"},
    "place-content": {"align-content", "justify-content"},
    "place-self": {"align-self", "justify-self"},
    "grid-area": {"grid-row", "grid-column"},
    "word-wrap": {"overflow-wrap"},
    "white-space": {"text-wrap"},
    "inline-size": {"width"},
    "block-size": {"height"},
}
_OLD_UNITS = {"px", "pt", "em"}
_NEW_WORDS = {"flex", "inline-flex", "grid", "inline-grid", "contents", "flow-root", "inline-block", "sticky", "start"}
_NEW_WORDS |= {"end", "fit-content", "min-content", "max-content", "stretch", "anywhere", "clip", "break-spaces"}
_NEW_WORDS |= {"initial", "unset", "revert", "currentcolor", "system-ui"}


@lru_cache(maxsize=8192)
def overlap(one: str, other: str) -> bool:
    """Whether the two properties can set the same thing, as `margin` and `margin-top` do. In doubt they can."""
    if one.startswith("--") or other.startswith("--"):
        return one == other
    one, other = _VENDOR.sub("", one), _VENDOR.sub("", other)
    words, other_words = set(one.split("-")), set(other.split("-"))
    if (family := one.partition("-")[0]) == other.partition("-")[0] and family in ("border", "margin", "padding"):
        agree = (not (a := words & kind) or not (b := other_words & kind) or a & b for kind in (_SIDES, _BORDER_PARTS))
        return words & _NOT_A_BORDER == other_words & _NOT_A_BORDER and all(agree)
    return _sets(one, other) or _sets(other, one)


def _sets(shorthand: str, name: str) -> bool:
    return shorthand == "all" or any(
        f"{name}-".startswith(f"{start}-") for start in (shorthand, *_ALSO_SETS.get(shorthand, ()))
    )


@lru_cache(maxsize=1024)
def needs_fallback(declaration: Declaration) -> bool:
    """Whether some clients don't know its value, and so use the declaration that it overrides."""
    if _PIXELS.fullmatch(declaration.value):
        return False
    for token in tinycss2.parse_component_value_list(declaration.value):
        if (
            token.type in ("function", "url", "error")
            or (token.type == "dimension" and token.lower_unit not in _OLD_UNITS)
            or (token.type == "hash" and len(token.value) not in (3, 6))
            or (token.type == "ident" and (token.lower_value in _NEW_WORDS or token.value.startswith("-")))
        ):
            return declaration.name != "font-family"  # that is a list of fallbacks itself
    return not declaration.value
