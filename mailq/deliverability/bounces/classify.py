"""Whether a refusal proves that a mailbox does not exist. A doubt counts as no: suppression is for good."""

from __future__ import annotations

import re

_NO_MAILBOX = ("5.1.1", "5.1.6", "5.1.10")  # unknown; moved away; not found, or its domain takes no mail
_VAGUE = ("", "5.0.0", "5.1.0", "5.5.0")  # these leave it to the words

_STATUS = re.compile(r"(?<![\w.])[245]\.\d{1,3}\.\d{1,3}(?![\w]|\.\d)")
_REPLY = re.compile(r"(?<![\w.=/-])[45][0-5]\d(?=[ :-]|$)")
_QUOTED_REPLY = re.compile(rf"(?:[:(\['\"] ?|\berror ){_REPLY.pattern}", re.IGNORECASE)
_ECHO = re.compile(r"(?<!\S)\S*(@|://)\S*")  # addresses and links, whose words must not decide
_MISSING = re.compile(
    r"(unknown|no such|invalid|non-?existent) (user|mailbox|recipient|address(?! error))"
    r"|(user|mailbox|recipient|account|address) (is |was )?(unknown|not found|(does not|doesn't|not) exist)"
    r"|doesn't have an? \S+ account",
    re.IGNORECASE,
)
_OTHER_CAUSE = re.compile(
    r"\b(sender|from address|mail from|spam|block|blacklist|policy|quota|full\b|authenticat|relaying|reputation"
    r"|denied)",
    re.IGNORECASE,
)


def is_hard_bounce(diagnostic: str, status: str = "") -> bool:
    """`diagnostic` and `status` are what a bounce says of one recipient.

    Where it quotes a server's reply, only that reply can be proof. The words and codes around it are a gateway's
    guess, and can only raise a doubt.
    """
    words = " ".join(_ECHO.sub("", diagnostic[:2000]).split())
    if _OTHER_CAUSE.search(words) or not {status, *_STATUS.findall(words)} <= {*_VAGUE, *_NO_MAILBOX}:
        return False
    if reply := _innermost_reply(words):
        words, status = reply, ""
    if not (status or words).startswith("5"):
        return False
    return any(code in _NO_MAILBOX for code in (status, *_STATUS.findall(words))) or bool(_MISSING.search(words))


def _innermost_reply(words: str) -> str:
    last = [*_QUOTED_REPLY.finditer(words)][-1:] or [*_REPLY.finditer(words)][:1]
    return words[last[0].end() - 3 :] if last else ""
