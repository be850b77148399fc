"""DKIM signatures (RFC 6376), relaxed/relaxed, over the bytes that go on the wire."""

from __future__ import annotations

import hashlib
import os
import re
import time
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from mailq.delivery.dkim.keys import Key, read_key
from mailq.message.mime import Chunks
from mailq.settings.relay import RelaySettings

# Named once more than they occur, so that nobody can add another on the way.
_OVERSIGNED = (b"from", b"to", b"cc", b"reply-to", b"subject")
_SIGNED = re.compile(
    rb"from|to|cc|reply-to|subject|sender|date|message-id|in-reply-to|references|mime-version|content-(?!length).*"
    rb"|list-.*|feedback-id|auto-submitted"
)
_FIELD_END = re.compile(rb"\r\n(?![ \t])")


class Signer:
    def __init__(self, settings: RelaySettings) -> None:
        self.domain = settings.mail_dkim_domain or ""
        self.files = [settings.home / os.path.expanduser(file) for file in settings.mail_dkim_key_file]
        self.keys = dict(zip(settings.mail_dkim_selector, map(_key, self.files), strict=True))

    def sign(self, content: Chunks) -> Chunks:
        """The same message, under a signature for each key."""
        head, body = _split(content)
        fields = [field.partition(b":") for field in _FIELD_END.split(head) if field]
        # Verifiers take repeated headers from the bottom up.
        named = [(name.strip().lower(), value) for name, _, value in reversed(fields)]
        signed = [(name, value) for name, value in named if _SIGNED.fullmatch(name)]
        hashed = b"".join([_relaxed(name, value) + b"\r\n" for name, value in signed])
        names = [name for name, _ in signed] + list(_OVERSIGNED)
        listing = b":\r\n ".join([b":".join(names[at : at + 4]) for at in range(0, len(names), 4)])
        body_hash, signatures = b64encode(_hash_body(body)), b""
        for selector, key in self.keys.items():
            tags = f" v=1; a={key.kind}-sha256; c=relaxed/relaxed;\r\n d={self.domain}; s={selector};"
            value = b"%s t=%d;\r\n h=%s;\r\n bh=%s;\r\n b=" % (tags.encode(), time.time(), listing, body_hash)
            signature = b64encode(key.sign(hashed + _relaxed(b"dkim-signature", value)))
            folded = b"\r\n ".join([signature[at : at + 72] for at in range(0, len(signature), 72)])
            signatures += b"DKIM-Signature:%s%s\r\n" % (value, folded)
        return [signatures + content[0], *content[1:]]


def _key(path: Path) -> Key:
    return _key_as_of(path, path.stat().st_mtime_ns if os.path.exists(path) else 0)


@lru_cache(maxsize=64)  # checking an RSA key takes as long as fifty signatures, and tenants share one
def _key_as_of(path: Path, changed: int) -> Key:
    return read_key(path)


def _split(content: Chunks) -> tuple[bytes, Chunks]:
    """The headers and the body. The blank line is in the second chunk, after the headers of the content."""
    top, entity, *rest = content
    end = 0 if entity.startswith(b"\r\n") else entity.index(b"\r\n\r\n") + 2
    return top + entity[:end], [entity[end + 2 :], *rest]


def _relaxed(name: bytes, value: bytes) -> bytes:
    return name + b":" + b" ".join(value.split())


def _hash_body(body: Iterable[bytes]) -> bytes:
    digest, held, empty = hashlib.sha256(), b"", True
    for chunk in body:  # each is whole lines
        if b" " in chunk or b"\t" in chunk:  # seldom so in an attachment
            chunk = chunk.replace(b"\t", b" ")
            while len(shorter := chunk.replace(b"  ", b" ")) < len(chunk):
                chunk = shorter
            chunk = chunk.replace(b" \r\n", b"\r\n")
        # Line ends count only once something follows them.
        if lines := chunk.rstrip(b"\r\n"):
            digest.update(held)
            digest.update(lines)
            held, empty = b"", False
        held += chunk[len(lines) :]
    digest.update(b"" if empty else b"\r\n")
    return digest.digest()
