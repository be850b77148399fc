"""Reads bounces (RFC 3464) and complaints (RFC 5965). Anyone can write one, so it trusts nothing."""

from __future__ import annotations

import email
import re
from collections.abc import Iterator
from email.message import Message
from email.policy import Compat32
from typing import Any, Literal, NamedTuple

from mailq.errors import InvalidMail

MAX_BYTES = 1 << 20  # the rest is the returned mail's content, and is not read
MAX_DEPTH = 10
MAX_PARTS = 100
MAX_HEADERS = 1000
MAX_FIELD = 2000

_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_RETURNED_TYPES = ("message/rfc822", "text/rfc822-headers", "message/global", "message/global-headers")
_FIELD = re.compile(r"([A-Za-z][A-Za-z0-9-]{0,60}) ?:(.*)")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,460}>")
_STATUS = re.compile(r"[245]\.[0-9]{1,3}\.[0-9]{1,3}")
_ESCAPED = re.compile(r"\\x\{([0-9A-Fa-f]{2,5})\}")  # RFC 6533


class ReportedRecipient(NamedTuple):
    """What a report says of one recipient."""

    address: str  # as it was sent to, in lower case; empty if the report hides it
    action: str  # failed, delayed, delivered...; or a complaint's type, such as abuse
    status: str = ""
    diagnostic: str = ""
    final: str = ""  # where it was forwarded to, if that is elsewhere


class Report(NamedTuple):
    kind: Literal["bounce", "complaint", "auto-reply", "other"]
    message_ids: list[str]  # of the mail that it is about, the likeliest first
    notices: list[ReportedRecipient]


class _Part(Message):
    """Leaves enclosed messages as text, so that a report inside a returned mail is not taken for this one."""

    depth = 0

    def get_content_type(self) -> str:
        return "application/octet-stream" if self.declared_type().startswith("message/") else self.declared_type()

    def declared_type(self) -> str:
        return "".join(super().get_content_type().split()[:1])

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > MAX_DEPTH or len(self.get_payload() or ()) > MAX_PARTS:
            raise InvalidMail(f"it has over {MAX_PARTS:,} parts, or nests them over {MAX_DEPTH} deep")
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        if len(self) >= MAX_HEADERS:  # the library reads through them once for each part
            raise InvalidMail(f"it has over {MAX_HEADERS:,} headers")
        super().set_raw(name, value)

    def text(self) -> str:
        content = self.get_payload(decode=True)
        return content.decode(errors="replace") if isinstance(content, bytes) else ""


class _Policy(Compat32):
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, value[:MAX_FIELD]  # the library takes quadratic time over a long one

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


def read_report(data: bytes, unwrap: bool = True) -> Report:
    """Raises `InvalidMail` if it is not a mail at all."""
    try:
        top = email.message_from_bytes(data[:MAX_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip(), _Part, policy=_Policy())
        parts = [(part.declared_type(), part) for part in top.walk() if isinstance(part, _Part)]
    except InvalidMail:
        raise
    except (ValueError, TypeError, LookupError):  # the library's, for malformed parameters
        raise InvalidMail("its Content-Type is malformed") from None
    if not top.keys():
        raise InvalidMail("it has no headers, so it is not a mail")

    def first(*types: str) -> str | None:
        return next((part.text() for kind, part in parts if kind in types), None)

    returned = dict(next(_blocks(first(*_RETURNED_TYPES) or ""), ()))
    ids = _MESSAGE_ID.findall(returned.get("message-id", "")) or _MESSAGE_ID.findall(top.get("in-reply-to", ""))
    ids = ids or _MESSAGE_ID.findall(top.get("references", ""))[-1:]
    if (status := first(*_STATUS_TYPES)) is not None:
        return Report("bounce", ids, list(_deliveries(status)))
    if (feedback := first("message/feedback-report")) is not None:
        fields = [field for block in _blocks(feedback) for field in block]
        kind = _word(dict(fields).get("feedback-type", ""))
        addresses = [_address(value) for name, value in fields if name == "original-rcpt-to"]
        return Report("complaint", ids, [ReportedRecipient(address, kind) for address in addresses or [""]])
    # A gateway, or a person who forwards it, wraps the report in a mail of their own.
    if unwrap and "multipart/report" in returned.get("content-type", "").lower():
        return read_report((first(*_RETURNED_TYPES) or "").encode(), unwrap=False)
    automatic = _word(top.get("auto-submitted", "")) == "auto-replied"
    automatic = automatic or "x-autoreply" in top or "x-auto-response-suppress" in top
    from_daemon = re.search("mailer-daemon|postmaster", top.get("from", ""), re.IGNORECASE)
    return Report("auto-reply" if automatic and not from_daemon else "other", ids, [])


def _blocks(text: str) -> Iterator[list[tuple[str, str]]]:
    """Groups of fields, unfolded, with their names in lower case."""
    block: list[tuple[str, str]] = []
    for line in [*re.split(r"\r\n|\n|\r", text), ""]:
        if match := _FIELD.fullmatch(line):
            block.append((match[1].lower(), match[2].strip()[:MAX_FIELD]))
        elif block and line.strip():
            block[-1] = block[-1][0], f"{block[-1][1]} {line.strip()}"[:MAX_FIELD]
        elif block:
            yield block
            block = []


def _deliveries(text: str) -> Iterator[ReportedRecipient]:
    for fields in _per_recipient(text):
        final = _address(fields.get("final-recipient", ""))
        if address := _address(fields.get("original-recipient", "")) or final:
            status = _STATUS.match(fields.get("status", ""))
            diagnostic = re.sub(r"^[\w-]+ ?;", "", fields.get("diagnostic-code", ""))
            action, elsewhere = _word(fields.get("action", "")), final if final != address else ""
            yield ReportedRecipient(
                address, action, status[0] if status else "", " ".join(diagnostic.split()), elsewhere
            )


def _per_recipient(text: str) -> Iterator[dict[str, str]]:
    for block in _blocks(text):
        fields: dict[str, str] = {}
        for name, value in block:
            if name in fields and name.endswith("-recipient"):  # some leave out the blank line between two
                yield fields
                fields = {}
            fields.setdefault(name, value)
        yield fields


def _address(field: str) -> str:
    """Of `rfc822; <ann@example.org>` and the like."""
    text = re.sub(r"^[\w-]+ ?;", "", field)
    text = _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text).rpartition("<")[2].partition(">")[0]
    text = text.strip().lower()
    return text if "@" in text and text.isprintable() else ""


def _word(field: str) -> str:
    return "".join(re.findall(r"^[a-z-]+", field.strip().lower()))
