"""Spreadsheet number formats: 12.5 as $12.50, 0.2 as 20%, 123 as 00123."""

from __future__ import annotations

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

# Those that a workbook names by number alone (ECMA-376, 18.8.30), less the ones whose currency it does not say.
STANDARD = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
STANDARD |= {"37": "#,##0;(#,##0)", "38": "#,##0;(#,##0)", "39": "#,##0.00;(#,##0.00)", "40": "#,##0.00;(#,##0.00)"}
STANDARD |= dict.fromkeys(["5", "6", "41", "42"], "#,##0") | dict.fromkeys(["7", "8", "43", "44"], "#,##0.00")

_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])*')
_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[A-Za-z]\w*\]|[_*].'
    r"|(?P<whole>[#0](?:,?[#0])*)(?:\.(?P<decimals>0*#*))?|(?P<percent>%)|(?P<sign>[$€£¥ ()+-])|(?P<unknown>.)"
)
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


class _Shape(NamedTuple):
    before: str
    whole: str
    decimals: str
    after: str
    percent: bool


def shown(number: float, code: str) -> str:
    """A format that is more than digits with words round them gives the plain number."""
    plain = f"{number:.15g}"  # Excel's own precision; 1042.0 is 1042
    positive, negative = _shapes(code)
    shape = negative if number < 0 and negative else positive
    if not shape or not (value := abs(Decimal(plain))).is_finite():
        return plain
    value = value.scaleb(2 * shape.percent).quantize(Decimal(1).scaleb(-len(shape.decimals)), context=_EXACT)
    whole, _, decimals = format(value, ",f" if "," in shape.whole else "f").partition(".")
    decimals = decimals.rstrip("0").ljust(shape.decimals.count("0"), "0")
    digits = whole.zfill(shape.whole.count("0")) + (decimals and f".{decimals}")
    return f"{'-' if number < 0 and not negative else ''}{shape.before}{digits}{shape.after}".strip()


@lru_cache(maxsize=256)
def _shapes(code: str) -> tuple[_Shape | None, _Shape | None]:
    positive, negative, *_ = [*filter(None, _SECTION.findall(code[:255])), "", ""]
    # Where only its colour says that a number is negative, the minus sign must.
    return _shape(positive), _shape(negative) if re.search(r"[(-]", re.sub(r"\[[^\]]*\]|_.", "", negative)) else None


def _shape(section: str) -> _Shape | None:
    words, digits, percent = ["", ""], None, False
    for token in _TOKEN.finditer(section):
        if token["unknown"] or (token["whole"] and digits):
            return None
        if token["whole"]:
            digits = token["whole"], token["decimals"] or ""
        elif token.lastgroup:
            words[digits is not None] += token[token.lastgroup]
            percent = percent or token.lastgroup == "percent"
    return _Shape(words[0], *digits, words[1], percent) if digits else None
