"""DKIM keys and their DNS records."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from mailq.delivery.relays.relay import build_signer
from mailq.errors import ConfigError
from mailq.message.address import Address
from mailq.settings import Settings
from mailq.settings.named import chain, find
from mailq.settings.types import check_domain, check_selector


def key_name(domain: str | None, selector: str | None, kind: str, sender: Address | None) -> tuple[str, str]:
    """The domain and selector of a new key, with defaults for those not given. Raises `ValueError` for a bad one."""
    if not (domain := domain or (sender.email.rpartition("@")[2] if sender else None)):
        raise ValueError("give --domain, or set MAIL_FROM_ADDRESS")
    selector = selector or time.strftime(f"{kind}-%Y%m%d")
    return _checked("--domain", check_domain, domain), _checked("--selector", check_selector, selector)


def write_key(path: Path, kind: str, bits: int, domain: str, selector: str) -> str:
    """Make a private key in a new file. Returns its DNS record."""
    from mailq.delivery.dkim.keys import generate_key

    key = generate_key(kind, bits)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.pem())
    except FileExistsError:
        raise ConfigError(f"{path} exists, and may be in use; give another --selector or --out") from None
    except OSError as error:
        raise ConfigError(f"can't write {path}: {error.strerror}") from None
    return _zone_line(domain, selector, key.record())


def dns_records(settings: Settings, via: str | None) -> list[str]:
    """The records of the keys in use, each once."""
    signers = filter(None, map(build_signer, [find(settings, via)] if via else chain(settings)))
    lines = [_zone_line(one.domain, selector, key.record()) for one in signers for selector, key in one.keys.items()]
    if not lines:
        raise ConfigError("MAIL_DKIM_KEY_FILE is not set; `mailq dkim keygen` makes a key")
    return list(dict.fromkeys(lines))


def _checked(option: str, check: Callable[[str], str], value: str) -> str:
    try:
        return check(value)
    except ValueError as error:
        raise ValueError(f"{option}: {error}") from None


def _zone_line(domain: str, selector: str, text: str) -> str:
    strings = " ".join(f'"{piece}"' for piece in re.findall(".{1,255}", text))  # the most that one string holds
    return f"{selector}._domainkey.{domain}. IN TXT {strings}"
