"""Messages assembled as bytes, with the shared attachment encoded once."""

from __future__ import annotations

import base64

from benchmarks.adapters.common import load_mails
from benchmarks.workload import ATTACHMENT, Mail, direct_bytes

ENCODED = base64.encodebytes(ATTACHMENT).replace(b"\n", b"\r\n")


def wire_bytes(mail: Mail) -> bytes:
    return direct_bytes(mail, ENCODED if mail["attachment"] else b"")


def prebuilt() -> list[tuple[str, bytes]]:
    """Every message of the trial, built before the clock starts."""
    return [(mail["to"], wire_bytes(mail)) for mail in load_mails()]
