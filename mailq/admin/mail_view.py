"""A mail as a person reads it, whether it is stored, has arrived or is a template's sample."""

from __future__ import annotations

import email.policy
import mimetypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage, MIMEPart
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mailq.errors import InvalidMail
from mailq.message.address import Address
from mailq.message.headers import check_subject
from mailq.message.mime import compose, encode_files
from mailq.message.model import Body, Message

if TYPE_CHECKING:
    from mailq.rendering.rendered import Rendered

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


def view_stored(message: Message, blob: Callable[[str], bytes | None]) -> MailView:
    """Its attachments are read only when they are asked for."""

    def read(hash: str) -> bytes:
        if (data := blob(hash)) is None:
            raise InvalidMail("this attachment is no longer kept")
        return data

    def source() -> bytes:
        try:
            return b"".join(compose(message, encode_files(message, read)))
        except (ValueError, LookupError) as error:  # the builder checked it, so it has been changed in the store
            raise InvalidMail(f"the stored mail is unreadable: {error}") from None

    if message.entity:
        mail = view_source(source())
    else:
        files = [
            File(one.name, one.content_type, one.size, one.cid, partial(read, one.hash)) for one in message.attachments
        ]
        if invitation := (message.body("text/calendar") or "").encode():
            files.append(File("invite.ics", "text/calendar", len(invitation), "", lambda: invitation))
        mail = MailView(source, message.subject, {}, message.body("text/html"), message.body("text/plain"), files)
    people = ([message.from_] if message.from_ else [], message.to, message.cc, message.bcc, message.reply_to)
    mail.headers = {name: ", ".join(map(str, some)) for name, some in zip(_SHOWN, people, strict=True) if some}
    return mail


def view_rendered(rendered: Rendered, from_: Address | None) -> MailView:
    bodies = {"text/plain": rendered.text, "text/html": rendered.html}
    message = Message(
        message_id="<preview@localhost>",
        from_=from_,
        subject=check_subject(rendered.subject),
        bodies=tuple(Body(kind, body) for kind, body in bodies.items() if body is not None),
        attachments=tuple(image.file for image in rendered.images),
    )
    return view_stored(message, {image.file.hash: image.data for image in rendered.images}.get)


def view_source(source: bytes) -> MailView:
    mail = MailView(lambda: source)
    try:
        _fill(mail, email.message_from_bytes(source, policy=email.policy.default))
    except Exception:  # the parser raises errors of many kinds on broken mail, whose source can still be shown
        mail.headers["Problem"] = "This mail is malformed. See its source."
    return mail


def _fill(mail: MailView, message: EmailMessage) -> None:
    mail.subject = str(message.get("Subject", ""))
    # Read as plain text, like a subject: the parser of addresses drops a bad one, or raises.
    raw = {name.title(): value for name, value in message.raw_items()}
    mail.headers = {
        name: str(message.policy.header_fetch_parse("Subject", raw[name])) for name in _SHOWN if name in raw
    }
    html, text = message.get_body(("html",)), message.get_body(("plain",))
    for part in _leaves(message):
        if part is not html and part is not text:
            data, kind = _bytes_of(part), part.get_content_type()
            name = part.get_filename() or _UNNAMED.get(kind) or "unnamed" + (mimetypes.guess_extension(kind) or "")
            cid = str(part.get("Content-ID", "")).strip("<> ")
            mail.files.append(File(name, kind, len(data), cid, partial(bytes, data)))
    mail.html, mail.text = (None if part is None else _text_of(part) for part in (html, text))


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
