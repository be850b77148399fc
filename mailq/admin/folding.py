"""Text as a search compares it."""

from __future__ import annotations

import re
import unicodedata

_PUNYCODE = re.compile(r"(?<![\w-])xn--[a-z0-9-]{1,59}")


def folded(text: str) -> str:
    """Without letter case or repeated spaces, and with each domain as people write it: xn--bcher-kva is bücher."""
    text = _PUNYCODE.sub(_in_unicode, " ".join(text.lower().split()))
    return unicodedata.normalize("NFC", text.casefold())


def _in_unicode(label: re.Match[str]) -> str:
    import idna

    try:
        return idna.decode(label[0])
    except UnicodeError:
        return label[0]
