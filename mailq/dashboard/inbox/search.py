"""What a search of the inbox compares."""

from __future__ import annotations

import re
from typing import NamedTuple

from mailq.admin.folding import folded
from mailq.admin.mail_view import MailView

_BETWEEN_ADDRESSES = re.compile(r"[\s<>,;:()]+")


class Terms(NamedTuple):
    whole: set[str]  # the recipients and the subject: a mail that has the search among these comes first
    text: str


def terms_of(mail: MailView, recipients: list[str]) -> Terms:
    whole = {*map(folded, [mail.subject, *recipients])}
    return Terms(whole, "\n".join([*whole, *map(folded, mail.headers.values())]))


def addresses_in(header: str) -> set[str]:
    return {word for word in _BETWEEN_ADDRESSES.split(folded(header)) if "@" in word}
