"""Spreadsheet number formats (ECMA-376, 18.8.31): 12.5 as $12.50, 20351234 as 02035-1234, 1.34375 days as 32:15.

What is not understood raises `UnknownFormat`. The libraries for this guess instead, which would mail a wrong figure.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

DAY_S = 86_400

# Those that a workbook names by number alone (18.8.30), without the currency that it does not state.
STANDARD = {"0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
STANDARD |= {"11": "0.00E+00", "12": "# ?/?", "13": "# ??/??", "48": "##0.0E+0", "49": "@"}
STANDARD |= {"18": "h:mm AM/PM", "19": "h:mm:ss AM/PM", "20": "h:mm", "21": "h:mm:ss"}
STANDARD |= {"45": "mm:ss", "46": "[h]:mm:ss", "47": "mm:ss.0"}
STANDARD |= {"37": "#,##0;(#,##0)", "38": "#,##0;(#,##0)", "39": "#,##0.00;(#,##0.00)", "40": "#,##0.00;(#,##0.00)"}
STANDARD |= dict.fromkeys(["5", "6", "41", "42"], "#,##0") | dict.fromkeys(["7", "8", "43", "44"], "#,##0.00")

_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^]-]*)(?:-(?:[0-9a-f]{1,4}|[a-z]+-[\w-]+))?\]
    | (?P<ignored> \[(?:black|blue|cyan|green|magenta|red|white|yellow|color\ ?\d+)\] | [_*]. )
    | \[(?P<condition>(?:[<>]=?|=|<>)-?\d+(?:\.\d+)?)\]
    | (?P<general>general|@) | (?P<clock>\[(?:h+|m+|s+)\]|h+|mm?(?!m)|s+(?:\.0{1,3})?|am/pm|a/p)
    | (?P<exponent>e[+-]0+) | (?P<fraction>[0#?]{1,5}/(?:[0#?]{1,5}|[1-9]\d{0,4}))
    | (?P<digit>[0#?]) | (?P<point>\.) | (?P<comma>,) | (?P<percent>%) | (?P<end>;)
    | (?P<unknown>[a-z"\[\]\\_*]) | (?P<plain>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII | re.DOTALL,
)
# Literal text, brackets, and the time of day, whose m is no month and whose .0 is no number.
_NOT_A_CODE = re.compile(
    r'"[^"]*"|[\\_*].|\[[^]]*\]|h+(?:"[^"]*"|[^a-z"])*m+|m+\W*s+(?:\.0+)?|s\.0+|am/pm', re.IGNORECASE
)
_LITERAL = ("quoted", "escaped", "currency", "plain")
_COMPARE: dict[str, Callable[[Decimal, Decimal], bool]] = {"<": operator.lt, "<=": operator.le, "=": operator.eq}
_COMPARE |= {">": operator.gt, ">=": operator.ge, "<>": operator.ne}
_UNIT_S = {"h": 3600, "m": 60, "s": 1}
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


class UnknownFormat(ValueError):
    pass


class _Token(NamedTuple):
    kind: str
    text: str


class _Section(NamedTuple):
    tokens: tuple[_Token, ...]
    kinds: frozenset[str]
    condition: str

    def holds(self, number: Decimal) -> bool:
        limit = self.condition.lstrip("<>=")
        return _COMPARE[self.condition.removesuffix(limit)](number, Decimal(limit))


def shown(number: float, code: str) -> str:
    """The number as its cell shows it, less the spaces that only align it."""
    value = Decimal(f"{number:.15g}")  # Excel's own precision; 1042.0 is 1042
    if not value.is_finite():
        raise UnknownFormat
    section, signed = _section_for(value, _sections(code or "General"))
    with localcontext(_EXACT):
        if "clock" in section.kinds:
            text = _clock(abs(value), section)
        elif "fraction" in section.kinds:
            text = _fraction(abs(value), section)
        elif "general" in section.kinds:
            text = _filled(section, f"{abs(value):f}")
        else:
            text = _digits(abs(value), section)
    minus = signed and value < 0 and any(character in "123456789" for character in text)
    return "-" * minus + text.strip()


def shown_text(text: str, code: str) -> str:
    """A text as its cell shows it: `"No. "@` puts words before it."""
    try:
        section = _sections(code)[-1] if "@" in code else None
        return _filled(section, text) if section and _Token("general", "@") in section.tokens else text
    except UnknownFormat:  # the part that is not understood is for numbers
        return text


def is_time(code: str) -> bool:
    """Whether it shows a time of day or a duration, and no date."""
    try:
        tokens = _sections(code)[0].tokens
    except UnknownFormat:
        return False
    return any(kind == "clock" and text[0] not in "mM" for kind, text in tokens)  # alone, m is the month


@lru_cache(maxsize=256)
def is_date(code: str) -> bool:
    """Whether it shows a date. `0.00 USD` and `d "days" h:mm` don't, though the library takes any `d` for one."""
    bare = _NOT_A_CODE.sub("", code.partition(";")[0]).lower()
    return not re.search("[0#?]", bare) and not (re.search(r"(?<!d)dd?(?!d)", bare) and not re.search("[my]", bare))


@lru_cache(maxsize=256)
def _sections(code: str) -> list[_Section]:
    if len(code) > 255:
        raise UnknownFormat
    sections, condition = [], ""
    tokens: list[_Token] = []
    for match in _TOKEN.finditer(code + ";"):
        kind = str(match.lastgroup)
        if kind == "unknown":
            raise UnknownFormat
        if kind == "end":
            sections.append(_Section(tuple(tokens), frozenset(token.kind for token in tokens), condition))
            tokens, condition = [], ""
        elif kind == "condition":
            condition = match[kind]
        elif kind != "ignored":
            tokens.append(_Token("literal" if kind in _LITERAL else kind, match[kind]))
    if not 1 <= len(sections) <= 4:
        raise UnknownFormat
    return sections


def _section_for(value: Decimal, sections: list[_Section]) -> tuple[_Section, bool]:
    """With whether a negative number needs a minus sign before it."""
    sections = [one for one in sections[:3] if _Token("general", "@") not in one.tokens] or _sections("General")
    if any(one.condition for one in sections):
        section = next((one for one in sections if not one.condition or one.holds(value)), None)
        if not section or not all(one.condition for one in sections[:-1]):  # programs disagree about those
            raise UnknownFormat
    else:
        section = sections[1] if value < 0 and sections[1:] else sections[2 if not value and sections[2:] else 0]
    # A section for negative numbers has its own mark. But where that is only a colour, the minus sign must say it.
    for_negatives = section.condition in ("<0", "<=0") or (section is not sections[0] and not section.condition)
    usual = set() if section is sections[0] else set(sections[0].tokens)
    marked = any(token.kind == "literal" and token.text.strip() for token in set(section.tokens) - usual)
    return section, not (for_negatives and marked and (section.condition or not sections[0].condition))


def _filled(section: _Section, value: str) -> str:
    if section.kinds - {"general", "literal"}:
        raise UnknownFormat
    return "".join(value if kind == "general" else text for kind, text in section.tokens)


def _digits(value: Decimal, section: _Section) -> str:
    shape = "".join({"digit": "0", "point": ".", "comma": ","}.get(kind, " ") for kind, _ in section.tokens)
    if shape.count(".") > 1 or ("." in shape and "0" not in shape):
        raise UnknownFormat
    point = shape.index(".") if "." in shape else len(shape)
    places, decimals = shape.count("0", 0, point), shape.count("0", point)
    thousands = sum(map(len, re.findall(r"(?<=0),+(?![,0])", shape)))  # each comma after the digits divides by 1,000
    value = value.scaleb(2 * section.tokens.count(_Token("percent", "%")) - 3 * thousands)
    step, power = Decimal(1).scaleb(-decimals), 0
    if "exponent" in section.kinds and value:
        every = max(places, 1)
        power = Context(decimals + value.adjusted() % every + 1, ROUND_HALF_UP).plus(value).adjusted() // every * every
    whole, _, fraction = f"{value.scaleb(-power).quantize(step):f}".partition(".")
    tokens = [_power(token, power) for token in section.tokens if token.kind != "comma"]
    point -= shape.count(",", 0, point)
    before = _whole_part(whole.lstrip("0"), tokens[:point], grouped="0,0" in shape)
    if not places and "." in shape:
        before += whole.lstrip("0")
    return before + _decimal_part(fraction.rstrip("0"), tokens[point + 1 :])


def _power(token: _Token, power: int) -> _Token:
    if token.kind != "exponent":
        return token
    sign = "-" if power < 0 else token.text[1].strip("-")
    return _Token("literal", f"{token.text[0]}{sign}{abs(power):0{len(token.text) - 2}}")


def _whole_part(digits: str, tokens: list[_Token], grouped: bool) -> str:
    """Digits fill the places from the right, and the first place takes all that are left over."""
    places = [position for position, token in enumerate(tokens) if token.kind == "digit"]
    rest = list(digits.zfill(tokens.count(_Token("digit", "0")) if grouped else 0))
    if grouped:
        for position in range(len(rest) - 4, -1, -3):
            rest[position] += ","
    texts = [token.text for token in tokens]
    for position in reversed(places):
        filled = "".join(rest) if position == places[0] else rest.pop() if rest else ""
        texts[position] = filled or texts[position].strip("#?")
    return "".join(texts)


def _decimal_part(digits: str, tokens: list[_Token]) -> str:
    zeros = "".join(text for kind, text in tokens if kind == "digit").rstrip("#?")
    rest = iter(digits := digits.ljust(len(zeros), "0"))
    return "." * bool(digits) + "".join(next(rest, "") if kind == "digit" else text for kind, text in tokens)


def _fraction(value: Decimal, section: _Section) -> str:
    at = [token.kind for token in section.tokens].index("fraction")
    before, after = section.tokens[:at], section.tokens[at + 1 :]
    if section.kinds - {"digit", "literal", "fraction"} or any(token.kind != "literal" for token in after):
        raise UnknownFormat
    below = section.tokens[at].text.partition("/")[2]
    if below[0] in "0#?":
        top, bottom = Fraction(value).limit_denominator(10 ** len(below) - 1).as_integer_ratio()
    else:
        top, bottom = int((value * int(below)).to_integral_value()), int(below)
    whole, top = divmod(top, bottom) if "digit" in section.kinds else (0, top)
    text = _whole_part(str(whole) if whole or not top else "", list(before), grouped=False)
    text = text + f"{top}/{bottom}" if top or "digit" not in section.kinds else text.rstrip()
    return text + "".join(token.text for token in after)


def _clock(days: Decimal, section: _Section) -> str:
    codes = [text.lower() for kind, text in section.tokens if kind == "clock"]
    if section.kinds - {"clock", "literal", "point", "comma"} or all(code[0] == "m" for code in codes):
        raise UnknownFormat
    decimals = max(len(code.partition(".")[2]) for code in codes)
    whole, _, fraction = f"{(days * DAY_S).quantize(Decimal(1).scaleb(-decimals)):f}".partition(".")
    seconds, twelve_hours = int(whole), any("/" in code for code in codes)

    def part(text: str) -> str:
        if "/" in text:
            return text.split("/")[seconds % DAY_S >= DAY_S // 2]
        letters, point, _ = text.lower().strip("[]").partition(".")
        count = seconds // _UNIT_S[letters[0]]
        if text[0] != "[":  # brackets let it count on past a day or an hour
            count = count % 60 if letters[0] != "h" else (count - 1) % 12 + 1 if twelve_hours else count % 24
        return f"{count:0{min(len(letters), 2)}}" + (point and point + fraction)

    return "".join(part(text) if kind == "clock" else text for kind, text in section.tokens)
