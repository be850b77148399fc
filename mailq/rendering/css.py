"""Stylesheets as plain data: blocks, selectors and declarations. tinycss2 does the parsing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import tinycss2

Token = Any  # tinycss2 has no types

# At-rules whose body holds ordinary rules.
_GROUPS = {"media", "supports", "container", "layer", "document", "-moz-document"}
# Pseudo-classes that depend on the document alone. The others, such as :hover, depend on the reader or the client.
_STRUCTURAL = {"root", "empty", "link", "any-link", "first-child", "last-child", "only-child", "first-of-type"}
_STRUCTURAL |= {"last-of-type", "only-of-type", "nth-child", "nth-last-child", "nth-of-type", "nth-last-of-type"}
_STRUCTURAL |= {"not", "is", "where", "has"}
_PSEUDO_ELEMENTS = {"before", "after", "first-line", "first-letter"}  # those that may have one colon
_ALWAYS = ":not(.mailq-no-such-class)"  # matches everything, and is as specific as a pseudo-class

_NO_BRACE = r"""[^{}"'/\\]++|/\*.*?(?:\*/|\Z)|/|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\\."""
# Up to the end of a block that has at most one level of blocks inside it; or else all the rest.
_CHUNK = re.compile(rf"(?:{_NO_BRACE})*+\{{(?:{_NO_BRACE}|\{{(?:{_NO_BRACE})*+\}})*+\}}|.+", re.DOTALL)
_PLAIN_DECLARATIONS = re.compile(r"(?:\s*+[a-z][a-z-]*+:\s*+[\w#%.,\s-]++(?:;|\Z))*+")
_AMPERSAND = re.compile(r"&(?![A-Za-z0-9_]+=)")  # before a URL's parameter, it can't be taken for an entity
_PLAIN_RULE = re.compile(r"([\w.#*][\w.#*:,>+~\s-]*+)\{([^{}]*+)\}")


class Declaration(NamedTuple):
    name: str
    value: str
    important: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {self.value}{' !important' if self.important else ''}"


class Selector(NamedTuple):
    text: str
    matcher: str  # matches the elements that it can ever apply to; empty for a pseudo-element
    is_dynamic: bool  # it applies only at some times, or in some clients
    subject: frozenset[str]  # the tag, .classes and #id that it asks of the element itself
    context: frozenset[str]  # the .classes and #ids that it asks of other elements


@dataclass(frozen=True, eq=False)  # the same text gives the same object, which is quick to hash
class Block:
    """A style rule or an at-rule."""

    prelude: str
    keyword: str = ""  # of an at-rule, without the @
    selectors: tuple[Selector, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    children: tuple[Block, ...] = ()
    source: str = ""  # as it was written, for when nothing in it changes
    has_hacks: bool = False  # something in it is no CSS, though a client may read it


def parse_stylesheet(css: str) -> list[Block]:
    """It is cut between rules first, so that only a rule that is new has to be parsed."""
    return [block for chunk in _CHUNK.findall(css) for block in _parse_rules(chunk)]


@lru_cache(maxsize=2048)
def _parse_rules(css: str) -> tuple[Block, ...]:
    # A value in a rule makes it new in each mail, and most such rules need no tokenizer.
    if (plain := _PLAIN_RULE.fullmatch(css.strip())) and _PLAIN_DECLARATIONS.fullmatch(body := plain[2].strip()):
        return (Block(plain[1].strip(), "", _selectors_in(plain[1]), parse_declarations(body), source=plain[0]),)
    rules = [rule for rule in tinycss2.parse_stylesheet(css, skip_whitespace=True) if rule.type != "error"]
    lines = line_starts(css)
    starts = [offset_of(rule, lines) for rule in rules]
    spans = zip(rules, starts, [*starts[1:], len(css)], strict=False)
    return tuple(_block(rule, (), css[start:end].strip()) for rule, start, end in spans if rule.type != "comment")


def line_starts(css: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer(r"\r\n|[\r\n\f]", css))]


def offset_of(token: Token, lines: list[int]) -> int:
    return int(lines[token.source_line - 1] + token.source_column - 1)


def _block(rule: Token, parents: tuple[Selector, ...], source: str) -> Block:
    keyword = rule.lower_at_keyword if rule.type == "at-rule" else ""
    prelude = serialize(rule.prelude)
    if keyword and (keyword not in _GROUPS or rule.content is None):
        return Block(prelude, keyword, source=source)
    selectors = parents if keyword else _selectors(rule.prelude, parents)
    items = tinycss2.parse_blocks_contents(rule.content, skip_comments=True, skip_whitespace=True)
    children = (_block(item, selectors, serialize([item])) for item in items if item.type.endswith("rule"))
    has_hacks = any(item.type == "error" for item in items)
    return Block(prelude, keyword, selectors, _declarations(items), tuple(children), source, has_hacks)


@lru_cache(maxsize=1024)
def parse_declarations(style: str) -> tuple[Declaration, ...]:
    """Those of a `style` attribute."""
    if _PLAIN_DECLARATIONS.fullmatch(style):  # most are, and a value in one makes it new in each mail
        pairs = (part.partition(":") for part in style.split(";") if part)
        return tuple(Declaration(name.strip(), value.strip()) for name, _, value in pairs)
    return _declarations(tinycss2.parse_blocks_contents(style))


def _declarations(items: Iterable[Token]) -> tuple[Declaration, ...]:
    return tuple(
        Declaration(item.name if item.name.startswith("--") else item.lower_name, serialize(item.value), item.important)
        for item in items
        if item.type == "declaration"
    )


def serialize(tokens: Iterable[Token]) -> str:
    text: str = tinycss2.serialize(token for token in tokens if token.type != "comment")
    return text.strip().replace("</", "<\\/")  # an escape that the parser undid must not end the <style>


def as_attribute(declarations: Iterable[Declaration]) -> str:
    """For a `style` attribute in double quotes."""
    texts = map(str, declarations)
    quoted = (text if "'" in text or "\\" in text else text.replace('"', "'") for text in texts)
    return _AMPERSAND.sub("&amp;", ";".join(quoted)).replace('"', "&quot;")


@lru_cache(maxsize=1024)
def _selectors_in(prelude: str) -> tuple[Selector, ...]:
    return _selectors(tinycss2.parse_component_value_list(prelude), ())


def _selectors(prelude: list[Token], parents: tuple[Selector, ...]) -> tuple[Selector, ...]:
    groups: list[list[Token]] = [[]]
    for token in prelude:
        if token == ",":
            groups.append([])
        elif token.type != "comment":
            groups[-1].append(token)
    selectors = [_selector(group, parents) for group in groups]
    # A client drops the whole rule if it does not know one of its selectors, which is how authors aim at one client.
    if parents or any(":-" in selector.text or not selector.text for selector in selectors):
        return tuple(selector._replace(is_dynamic=True) for selector in selectors)
    return tuple(selectors)


def _selector(tokens: list[Token], parents: tuple[Selector, ...]) -> Selector:
    text = serialize(tokens)
    parent = f":is({','.join(one.matcher for one in parents if one.matcher)})"
    matcher = [f"{parent} "] if parents and "&" not in text else []
    subject: set[str] = set()
    context: set[str] = set()
    is_dynamic = ended = False
    for before, token in zip([None, *tokens], tokens, strict=False):
        piece = parent if token == "&" else tinycss2.serialize([token])
        if token.type == "whitespace" or token in (">", "+", "~"):
            ended = True
        elif ended:
            context, subject, ended = context | {name for name in subject if name[0] in ".#"}, set(), False
        if before == ":":
            if token == ":" or (token.type == "ident" and token.lower_value in _PSEUDO_ELEMENTS):
                return Selector(text, "", True, frozenset(), frozenset())
            if not _is_structural(token):
                is_dynamic, piece = True, _ALWAYS[1:]
        elif token.type == "ident":
            subject.add(f".{token.value}" if before == "." else token.lower_value)
        elif token.type == "hash":
            subject.add(f"#{token.value}")
        matcher.append(piece)
    return Selector(text, "".join(matcher).strip(), is_dynamic, frozenset(subject), frozenset(context))


def _is_structural(pseudo_class: Token) -> bool:
    if pseudo_class.type != "function":
        return pseudo_class.type == "ident" and pseudo_class.lower_value in _STRUCTURAL
    inside = pseudo_class.arguments
    nested = (token for before, token in pairwise(inside) if before == ":")
    return pseudo_class.lower_name in _STRUCTURAL and all(map(_is_structural, nested))
