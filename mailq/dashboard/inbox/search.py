"""What a search of the inbox compares."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

import idna

from mailq.admin.mail_view import MailView

_PUNYCODE = re.compile(r"(?<![\w-])xn--[a-z0-9-]{1,59}")
_BETWEEN_ADDRESSES = re.compile(r"[\s<>,;:()]+")


class Terms(NamedTuple):
    whole: set[str]  # the recipients and the subject: a mail that has the search among these comes first
    text: str


def terms_of(mail: MailView, recipients: list[str]) -> Terms:
    whole = {*map(folded, [mail.subject, *recipients])}
    return Terms(whole, "\n".join([*whole, *map(folded, mail.headers.values())]))


def addresses_in(header: str) -> set[str]:
    return {word for word in _BETWEEN_ADDRESSES.split(folded(header)) if "@" in word}


def folded(text: str) -> str:
    """Without letter case or repeated spaces, and with each domain as people write it: xn--bcher-kva is bücher."""
    text = _PUNYCODE.sub(_in_unicode, " ".join(text.lower().split()))
    return unicodedata.normalize("NFC", text.casefold())


def _in_unicode(label: re.Match[str]) -> str:
    try:
        return idna.decode(label[0])
    except UnicodeError:
        return label[0]
