"""A mail as a page shows it, whether it is stored, has arrived or is a template's sample."""

from __future__ import annotations

import email.policy
import mimetypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage, MIMEPart
from functools import partial
from typing import NamedTuple

from mailq.errors import InvalidMail
from mailq.message.mime import compose, encode_files
from mailq.message.model import Message

_SHOWN = ("From", "To", "Cc", "Bcc", "Reply-To")
_UNNAMED = {"text/calendar": "invite.ics", "message/rfc822": "mail.eml"}


class File(NamedTuple):
    name: str
    content_type: str
    size: int
    cid: str
    read: Callable[[], bytes]


@dataclass
class MailView:
    source: Callable[[], bytes]
    subject: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    html: str | None = None
    text: str | None = None
    files: list[File] = field(default_factory=list)


def stored_letter(message: Message, blob: Callable[[str], bytes | None]) -> MailView:
    """Its attachments are read only when they are asked for."""

    def read(hash: str) -> bytes:
        if (data := blob(hash)) is None:
            raise InvalidMail("this attachment is no longer kept")
        return data

    def source() -> bytes:
        return b"".join(compose(message, encode_files(message, read)))

    if message.entity:
        letter = parsed_letter(source())
    else:
        files = [
            File(one.name, one.content_type, one.size, one.cid, partial(read, one.hash)) for one in message.attachments
        ]
        if invitation := (message.body("text/calendar") or "").encode():
            files.append(File("invite.ics", "text/calendar", len(invitation), "", lambda: invitation))
        letter = MailView(source, message.subject, {}, message.body("text/html"), message.body("text/plain"), files)
    people = ([message.from_] if message.from_ else [], message.to, message.cc, message.bcc, message.reply_to)
    letter.headers = {name: ", ".join(map(str, some)) for name, some in zip(_SHOWN, people, strict=True) if some}
    return letter


def parsed_letter(source: bytes) -> MailView:
    letter = MailView(lambda: source)
    try:
        _fill(letter, email.message_from_bytes(source, policy=email.policy.default))
    except Exception:  # the parser raises errors of many kinds on broken mail, whose source can still be shown
        letter.headers["Problem"] = "This mail is malformed. See its source."
    return letter


def _fill(letter: MailView, message: EmailMessage) -> None:
    letter.subject = str(message.get("Subject", ""))
    # Read as plain text, like a subject: the parser of addresses drops a bad one, or raises.
    raw = {name.title(): value for name, value in message.raw_items()}
    letter.headers = {
        name: str(message.policy.header_fetch_parse("Subject", raw[name])) for name in _SHOWN if name in raw
    }
    html, text = message.get_body(("html",)), message.get_body(("plain",))
    for part in _leaves(message):
        if part is not html and part is not text:
            data, kind = _bytes_of(part), part.get_content_type()
            name = part.get_filename() or _UNNAMED.get(kind) or "unnamed" + (mimetypes.guess_extension(kind) or "")
            cid = str(part.get("Content-ID", "")).strip("<> ")
            letter.files.append(File(name, kind, len(data), cid, partial(bytes, data)))
    letter.html, letter.text = (None if part is None else _text_of(part) for part in (html, text))


def _leaves(part: MIMEPart) -> Iterator[MIMEPart]:
    """Unlike `walk`, it leaves an attached mail whole."""
    if part.get_content_maintype() == "multipart":
        for child in part.iter_parts():
            yield from _leaves(child)
    else:
        yield part


def _bytes_of(part: MIMEPart) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b"".join(child.as_bytes() for child in part.iter_parts())


def _text_of(part: MIMEPart) -> str:
    data = _bytes_of(part)
    try:
        return data.decode(part.get_content_charset("utf-8"), "replace")
    except LookupError:  # a charset that Python does not know, such as unknown-8bit
        return data.decode(errors="replace")
