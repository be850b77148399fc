"""A mail's parts as a shell gives them: addresses with commas between, and text on standard input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from mailq.api.mail import Mail
from mailq.errors import InvalidMail
from mailq.message.address import split_addresses
from mailq.message.attachment import too_large
from mailq.runtime.app import current


def addressed_mail(to: Sequence[str], cc: Sequence[str], bcc: Sequence[str], reply_to: Sequence[str]) -> Mail:
    mail = Mail.to(*map(split_addresses, to)).cc(*map(split_addresses, cc)).bcc(*map(split_addresses, bcc))
    return mail.reply_to(*map(split_addresses, reply_to))


def resend_to(job_id: str, to: Sequence[str]) -> str:
    """With nothing in `to`, it goes to the same people."""
    addresses = [address for text in to for address in split_addresses(text)]
    return Mail.resend(job_id, addresses if to else None)


def read_body(stdin: BinaryIO) -> str:
    limit = current().settings.mail_max_size
    data = stdin.read(limit + 1)
    if len(data) > limit:
        raise too_large()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidMail("standard input is not UTF-8 text; convert it, or send it with --attach") from None
