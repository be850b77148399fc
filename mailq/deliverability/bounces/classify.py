"""Whether a refusal proves that a mailbox does not exist. A doubt counts as no: suppression is for good."""

from __future__ import annotations

import re

_NO_MAILBOX = ("5.1.1", "5.1.6", "5.1.10")  # unknown; moved away; not found, or its domain takes no mail
_VAGUE = ("", "5.0.0", "5.1.0", "5.5.0")  # these leave it to the words

_STATUS = re.compile(r"(?<![\w.])[245]\.\d{1,3}\.\d{1,3}(?![\w]|\.\d)")
_ECHO = re.compile(r"(?<!\S)\S*(@|://)\S*")  # addresses and links, whose words must not decide
_MISSING = re.compile(
    r"(unknown|no such|invalid|non-?existent) (user|mailbox|recipient|address)"
    r"|(user|mailbox|recipient|account|address) (is |was )?(unknown|not found|(does not|doesn't|not) exist)"
    r"|doesn't have an? \S+ account",
    re.IGNORECASE,
)
_OTHER_CAUSE = re.compile(
    r"\b(sender|from address|mail from|spam|block|blacklist|policy|quota|full\b|authenticat|relaying|reputation)",
    re.IGNORECASE,
)


def is_hard_bounce(reply: str, status: str = "") -> bool:
    """`reply` is a server's refusal of that recipient; `status` is the code that a bounce report gives it."""
    words = " ".join(_ECHO.sub("", reply[:2000]).split())
    codes = [code for code in (*_STATUS.findall(words)[:1], status) if code not in _VAGUE]
    if _OTHER_CAUSE.search(words) or words.startswith("4") or not (status or words).startswith("5"):
        return False
    return all(code in _NO_MAILBOX for code in codes) if codes else bool(_MISSING.search(words))
