"""Unsubscribe links. Each holds its address and list, encrypted, so it needs no record and can't be forged."""

from __future__ import annotations

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mailq.errors import ConfigError
from mailq.message.lists import with_link
from mailq.message.model import Message

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    from mailq.settings import Settings

PATH = "/unsubscribe/"

_FORMAT = "1"  # last, because a mail client leaves a final - or _ out of a link that it finds in text
_TOKEN = re.compile(rf"[A-Za-z0-9_-]{{24,600}}{_FORMAT}")


class Link(NamedTuple):
    job_id: str  # of the mail that it is in
    mailing_list: str
    address: str


class Links:
    def __init__(self, settings: Settings) -> None:
        self._public_url, self._keys = settings.mailq_public_url, settings.mailq_secret_key

    def check(self) -> None:
        """Raise `ConfigError` unless links can be made."""
        if not self._public_url:
            raise ConfigError(
                "list mail needs MAILQ_PUBLIC_URL for its unsubscribe link;"
                " set it to the address at which readers reach `mailq serve`, such as https://mail.example.com"
            )
        if not self._keys:
            raise ConfigError(
                "list mail needs MAILQ_SECRET_KEY for its unsubscribe link; make one with `openssl rand -hex 32`"
            )

    def add_to(self, message: Message, job_id: str) -> Message:
        """List mail gets the link of whoever it goes to, so give it a message that is already redirected."""
        if not message.mailing_list:
            return message
        reader = (message.to or message.cc or message.bcc)[0].email
        return with_link(message, self.url(Link(job_id, message.mailing_list, reader)))

    def url(self, link: Link) -> str:
        self.check()
        return f"{self._public_url}{PATH}{_token(self._ciphers[0].encrypt(' '.join(link).encode(), None))}"

    def read(self, token: str) -> Link | None:
        """None unless it is exactly a token that one of the keys made."""
        from cryptography.exceptions import InvalidTag

        if not _TOKEN.fullmatch(token) or len(token) % 4 == 2:  # no base64 has that length
            return None
        encrypted = urlsafe_b64decode(token[:-1] + "=" * ((1 - len(token)) % 4))
        if _token(encrypted) != token:  # decoding ignores the spare bits of the last character
            return None
        for cipher in self._ciphers:
            try:
                return Link(*cipher.decrypt(encrypted, None).decode().split(" ", 2))
            except InvalidTag:
                continue
        return None

    @cached_property
    def _ciphers(self) -> list[AESSIV]:
        """AES-SIV (RFC 5297) needs no nonce, so every attempt at a mail has the same link."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        secrets = (key.get_secret_value().encode(errors="surrogateescape") for key in self._keys)
        return [AESSIV(HKDF(SHA256(), 64, None, b"mailq unsubscribe link 1").derive(secret)) for secret in secrets]


def _token(encrypted: bytes) -> str:
    return urlsafe_b64encode(encrypted).decode().rstrip("=") + _FORMAT
