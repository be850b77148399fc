"""Sorts every SMTP reply by whose trouble it is. All of that policy is in this table."""

from __future__ import annotations

import re
from enum import Flag, auto
from typing import NamedTuple

from mailq.drivers.base import DeliveryStatus, RecipientResult

LOST = 0  # the code of the reply that stands for a broken or silent link


class Reply(NamedTuple):
    code: int
    text: str

    @property
    def positive(self) -> bool:
        return 200 <= self.code < 300

    def __str__(self) -> str:
        return f"{self.code} {self.text}".strip() if self.code else self.text


class Stage(Flag):
    MAIL = auto()
    RCPT = auto()
    DATA = auto()  # the DATA command, and the final dot
    ANY = MAIL | RCPT | DATA


_MAIL, _RCPT, _DATA, _ANY = Stage.MAIL, Stage.RCPT, Stage.DATA, Stage.ANY
_OWN = None  # plainly about this mailbox or this message, so the first digit decides

# The first rule that matches "CODE text" decides. Where none does, the first digit does.
_RULES: list[tuple[Stage, str, DeliveryStatus | None]] = [
    # The connection's trouble.
    (_ANY, r"(concurrent|simultaneous|too many) (smtp )?(connections|sessions)", DeliveryStatus.CROWDED),
    (_ANY, r"^421", DeliveryStatus.STALE),
    (_ANY, r"\b(mails?|messages)\b.{0,60}\b(this|per|one|single|a) (smtp )?(connection|session)", DeliveryStatus.STALE),
    # One mailbox, or this message's size.
    (_RCPT, r"^... 5\.1\.([0-4]|6|10)\b(?!.*\bsender\b)|^5.. 5\.[24]\.1\b|^4.. 4\.[12]\.[12]\b", _OWN),
    (_RCPT, r"^(?!552).*(mailbox (is )?(full|quota|size)|over.?quota)", _OWN),
    (_ANY, r"^... 5\.(3\.4|2\.3)\b|^5.*(too (large|big|long)|message (size|length)|size limit)", _OWN),
    # Recipients over time are the sender's rate; in one transaction, they only need another.
    (_ANY, r"too (much mail|many recipients) from|\b(this|per) (second|minute|hour|day)\b", DeliveryStatus.THROTTLED),
    (
        _RCPT | _DATA,
        r"^... [45]\.5\.3\b|too many (recipients|rcpt)|recipient count|per transaction",
        DeliveryStatus.OVERFLOW,
    ),
    # The sender's rate or quota.
    (_ANY, r"^432|^... ([45]\.4\.5|4\.7\.500)\b|SubmissionQuota|throttl|credits|rate.?limit", DeliveryStatus.THROTTLED),
    (_ANY, r"(sending|daily|hourly|submission|message) (\w+ ){0,2}(limit|quota|rate)", DeliveryStatus.THROTTLED),
    (_DATA, r"^554 5\.2\.2\b", DeliveryStatus.THROTTLED),
    # The sender's login or permission, or else one mail's From or recipient.
    (_ANY, r"^(530|53[458])|^... [45]\.(1\.[78]|2\.252|7\.(8|9|30|57|60|139|70[58]))\b", DeliveryStatus.DOUBTFUL),
    (
        _ANY,
        r"authentication (is )?required|(not |un)authenticated|must authenticate|not authori[sz]ed",
        DeliveryStatus.DOUBTFUL,
    ),
    (
        _ANY,
        r"relay(ing)? (access )?(is )?(denied|not|prohibited)|(to|not|n't) relay\b|rcpthosts",
        DeliveryStatus.DOUBTFUL,
    ),
    (
        _ANY,
        r"(sender address|client host|helo command) rejected|sender verify|(not|a) verified",
        DeliveryStatus.DOUBTFUL,
    ),
    (_ANY, r"(sending|account|outgoing mail)\b.{0,40}\b(paused|suspended)", DeliveryStatus.DOUBTFUL),
    (_DATA, r"^554 5\.2\.0\b|^454", DeliveryStatus.DOUBTFUL),
    (_MAIL, r"^(?!552)", DeliveryStatus.DOUBTFUL),
    # RFC 5321 4.5.3.1.10: either may mean "too many recipients". If it does not, trying alone shows that.
    (_RCPT, r"^[45]52", DeliveryStatus.OVERFLOW),
    # A missing mailbox, from a server that gives no enhanced code.
    (_RCPT, r"(unknown|no such|invalid) (user|mailbox|recipient)|user (unknown|not found)|not exist|unrout", _OWN),
]
_COMPILED = [(stages, re.compile(pattern, re.IGNORECASE), kind) for stages, pattern, kind in _RULES]
_ADDRESS = re.compile(r"(?<!\S)\S*@\S*")  # servers echo addresses, whose words must not decide


def by_digit(reply: str) -> DeliveryStatus:
    """The fate of a mail that is itself to blame for this reply."""
    return DeliveryStatus.REFUSED if reply.startswith("5") else DeliveryStatus.DEFERRED


def sort(reply: Reply, stage: Stage) -> RecipientResult:
    """The meaning of a reply that was not the one hoped for."""
    words = str(reply)
    if reply.code == LOST:
        return RecipientResult(DeliveryStatus.STALE, words)
    bare = _ADDRESS.sub("", words)
    for stages, pattern, kind in _COMPILED:
        if stage in stages and pattern.search(bare):
            return RecipientResult(kind or by_digit(words), words, particular=kind is _OWN)
    return RecipientResult(by_digit(words), words)
