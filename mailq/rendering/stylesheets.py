"""A mail's stylesheets as numbered rules, and what is left of them after inlining.

Each top-level block is taken apart and written once, so a value in the CSS costs a mail only the block that it is in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from mailq.rendering.css import Block, Declaration, Selector, parse_stylesheet

Layer = tuple[object, ...]  # the names of the @layer blocks around a rule
Rewrite = Callable[[Declaration], Iterable[Declaration]]


class Sheet(NamedTuple):
    css: str
    is_conditional: bool  # only some clients or screens read it
    stays_whole: bool
    is_css: bool = True  # otherwise its type makes every client ignore it


class Rule:
    """One selector of a style rule, with the rule's declarations."""

    def __init__(self, number: int, selector: Selector, block: Block, is_conditional: bool, layer: Layer) -> None:
        self.number, self.selector, self.layer = number, selector, layer
        self.is_conditional = is_conditional or selector.is_dynamic
        self.entries = [Entry(declaration, self) for declaration in block.declarations]


class Entry:
    """A declaration in its place."""

    def __init__(self, declaration: Declaration, rule: Rule) -> None:
        self.declaration, self.rule = declaration, rule
        self.is_variable = declaration.name.startswith("--")
        # If it is, an inlined declaration would beat it.
        self.is_at_risk = rule.is_conditional and not declaration.important and not self.is_variable


class Changes(NamedTuple):
    """What inlining does to the stylesheets."""

    inlined: frozenset[Rule]
    staying: frozenset[Entry]  # of those rules, since some element needs them and does not have them inline
    made_important: frozenset[Entry]


class _TopLevel:
    """A block that stands directly in a stylesheet, with all the rules in it."""

    def __init__(self, block: Block, first_number: int, is_conditional: bool) -> None:
        self.block = block
        self.rules: list[Rule] = []
        self.layers: list[Layer] = []
        self._add(block, first_number, is_conditional, ())
        self.is_at_risk = any(entry.is_at_risk for rule in self.rules for entry in rule.entries)

    def _add(self, block: Block, first_number: int, is_conditional: bool, outer: Layer) -> None:
        layer, is_conditional = outer, is_conditional or block.keyword not in ("", "layer")
        for name in block.prelude.split(",") if block.keyword == "layer" else ():
            layer = outer
            for part in name.strip().split("."):
                layer = (*layer, part or object())
                self.layers.append(layer)
        for selector in block.selectors:
            self.rules.append(Rule(first_number + len(self.rules), selector, block, is_conditional, layer))
        for child in block.children:
            self._add(child, first_number, is_conditional, layer)


_top_level = lru_cache(maxsize=4096)(_TopLevel)


class Stylesheets:
    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self.rules: list[Rule] = []
        self.has_entries_at_risk = False
        self._sheets: list[tuple[Sheet, list[_TopLevel]]] = []
        layers: list[Layer] = []
        for sheet in sheets:
            tops = []
            for block in parse_stylesheet(sheet.css) if sheet.is_css else ():
                tops.append(top := _top_level(block, len(self.rules), sheet.is_conditional))
                self.rules += top.rules
                self.has_entries_at_risk |= top.is_at_risk
                layers += top.layers
            self._sheets.append((sheet, tops))
        self._layers = {layer: rank for rank, layer in enumerate(dict.fromkeys(layers))}

    def ranked(self, numbers: Iterable[int]) -> tuple[Rule, ...]:
        """The rules with these numbers, which are in the order of their specificity, with the weakest first."""
        rules = map(self.rules.__getitem__, numbers)
        return tuple(sorted(rules, key=self._rank_of_layer) if self._layers else rules)

    def _rank_of_layer(self, rule: Rule) -> list[float]:
        return [*(self._layers[rule.layer[: depth + 1]] for depth in range(len(rule.layer))), math.inf]

    def after(self, changes: Changes, rewrite: Rewrite | None) -> list[str]:
        """The text of each. A rule that matched nothing stays: it may be meant for what a client wraps round a mail."""
        texts = []
        inlined, staying, made_important = changes
        for sheet, tops in self._sheets:
            gone = frozenset() if sheet.stays_whole else inlined
            parts = [_left_of(top, gone.intersection(top.rules), staying, made_important, rewrite) for top in tops]
            untouched = (sheet.is_conditional or sheet.stays_whole) and not any(changed for _, changed in parts)
            texts.append(sheet.css if untouched else "\n".join([text for text, _ in parts if text]))
        return texts


@lru_cache(maxsize=4096)
def _left_of(
    top: _TopLevel,
    inlined: frozenset[Rule],
    staying: frozenset[Entry],
    made_important: frozenset[Entry],
    rewrite: Rewrite | None,
) -> tuple[str, bool]:
    """Its text, and whether that has changed."""
    rules = iter(top.rules)

    def left(rule: Rule) -> Iterator[Declaration]:
        for entry in rule.entries:
            declaration = entry.declaration._replace(important=True) if entry in made_important else entry.declaration
            if rule not in inlined or declaration.important or entry.is_variable or entry in staying:
                yield from rewrite(declaration) if rewrite else [declaration]

    def written(block: Block) -> tuple[str, bool]:
        own = [(selector.text, tuple(left(next(rules)))) for selector in block.selectors]
        children = [written(child) for child in block.children]
        changed = any(kept != block.declarations for _, kept in own) or any(new for _, new in children)
        if not changed and (block.keyword or block.has_hacks or block.children):
            return block.source, False
        return _written(block, own, [text for text, _ in children if text]), changed

    return written(top.block)


def _written(block: Block, own: list[tuple[str, tuple[Declaration, ...]]], children: list[str]) -> str:
    parts = []
    for declarations, group in groupby(own, key=lambda pair: pair[1]):
        if declarations:
            body = " ".join(f"{declaration};" for declaration in declarations)
            # An at-rule inside a style rule has that rule's selectors.
            parts.append(body if block.keyword else f"{', '.join(text for text, _ in group)} {{ {body} }}")
    if block.keyword:
        body = " ".join([*parts[:1], *children])
        # An empty layer still fixes the order of the layers.
        return f"@{block.keyword} {block.prelude} {{ {body} }}" if body or block.keyword == "layer" else ""
    if children:
        parts.append(f"{block.prelude} {{ {' '.join(children)} }}")
    return "\n".join(parts)
