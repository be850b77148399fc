"""Sorts every SMTP reply by whose trouble it is. All of that policy is in this table."""

from __future__ import annotations

import re
from enum import Flag, auto
from typing import NamedTuple

from mailq.drivers.parcel import Fate, Kind

LOST = 0  # the code of the reply that stands for a broken or silent link


class Reply(NamedTuple):
    code: int
    text: str

    def __str__(self) -> str:
        return f"{self.code} {self.text}".strip() if self.code else self.text


class Stage(Flag):
    MAIL = auto()
    RCPT = auto()
    DATA = auto()  # the DATA command, and the final dot
    ANY = MAIL | RCPT | DATA


# The first rule that matches "CODE text" decides. None means: by the first digit, and particular to this mail.
_RULES: list[tuple[Stage, str, Kind | None]] = [
    # The connection's trouble.
    (Stage.ANY, r"^421|\b(mails?|messages)\b.*\b(this|per|one|single|a) (smtp )?(connection|session)", Kind.STALE),
    # One transaction's limit, one mailbox, or this message's size.
    (Stage.RCPT | Stage.DATA, r"^... [45]\.5\.3\b|too many (recipients|rcpt)|recipient count", Kind.OVERFLOW),
    (Stage.RCPT, r"^... 5\.1\.([0-4]|6|10)\b(?!.*\bsender\b)|^5.. 5\.2\.1\b|^4.. 4\.[12]\.[12]\b", None),
    (Stage.ANY, r"^... 5\.(3\.4|2\.3)\b|^5.*(too (large|big)|message (size|length)|size limit)", None),
    # The sender's rate or quota.
    (Stage.ANY, r"^432|^... [45]\.4\.5\b|SubmissionQuota|throttl|credits|rate.?limit", Kind.THROTTLED),
    (Stage.ANY, r"(sending|daily|hourly|submission|message) (\w+ )?(limit|quota|rate)", Kind.THROTTLED),
    (Stage.DATA, r"^554 5\.2\.2\b", Kind.THROTTLED),
    # The sender's login or permission, or else one mail's From or recipient.
    (Stage.ANY, r"^(530|53[458])|^... [45]\.(1\.[78]|7\.(8|9|30|57|60|139))\b", Kind.DOUBTFUL),
    (Stage.ANY, r"authentication (is )?required|not authenticated|must authenticate|not verified", Kind.DOUBTFUL),
    (Stage.ANY, r"relay(ing)? (access )?(is )?(denied|not|prohibited)|(to|not|n't) relay\b", Kind.DOUBTFUL),
    (
        Stage.ANY,
        r"(sender address|client host|helo command) rejected|(sending|account) \w* ?(paused|suspended)",
        Kind.DOUBTFUL,
    ),
    (Stage.DATA, r"^554 5\.2\.0\b|^454", Kind.DOUBTFUL),
    (Stage.MAIL, r"^(?!552)", Kind.DOUBTFUL),
    # RFC 5321 4.5.3.1.10: either may mean "too many recipients". If it does not, trying alone shows that.
    (Stage.RCPT, r"^[45]52", Kind.OVERFLOW),
    (Stage.RCPT, r"(unknown|no such|invalid) (user|mailbox|recipient)|user (unknown|not found)|not exist", None),
]
_COMPILED = [(stages, re.compile(pattern, re.IGNORECASE), kind) for stages, pattern, kind in _RULES]
_ADDRESS = re.compile(r"(?<!\S)\S*@\S*")  # servers echo addresses, whose words must not decide


def by_digit(reply: str) -> Kind:
    """The fate of a mail that is itself to blame for this reply."""
    return Kind.REFUSED if reply.startswith("5") else Kind.DEFERRED


def sort(reply: Reply, stage: Stage) -> Fate:
    """The meaning of a reply that was not the one hoped for."""
    words = str(reply)
    if reply.code == LOST:
        return Fate(Kind.STALE, words)
    bare = _ADDRESS.sub("", words)
    for stages, pattern, kind in _COMPILED:
        if stage in stages and pattern.search(bare):
            return Fate(kind or by_digit(words), words, particular=kind is None)
    return Fate(by_digit(words), words)
