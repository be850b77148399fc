"""Reads a redis:// or rediss:// URL. No error here repeats the URL, since it may hold a password."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mailq.errors import ConfigError

TIMEOUT_S = 5.0
_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = ("prefix", "socket_timeout", "allow_cleartext_password", *_FILES)
_SHAPE = (
    "QUEUE_URL must look like redis://user:password@host:6379/0, with numbers for the port, the database and"
    " socket_timeout. In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"
)


@dataclass(frozen=True)
class RedisUrl:
    where: str
    prefix: str  # of every key; its braces put them all in one Cluster slot
    client: dict[str, Any] = field(repr=False)  # arguments for redis.Redis


def parse(url: str) -> RedisUrl:
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        host, port, db = parts.hostname or "localhost", parts.port or 6379, int(parts.path.strip("/") or 0)
        timeout = float(options.get("socket_timeout", TIMEOUT_S))
    except ValueError:
        raise ConfigError(_SHAPE) from None
    if parts.scheme not in ("redis", "rediss"):  # redis+tls:// must not quietly go without
        raise ConfigError(f"QUEUE_URL can't start with {parts.scheme}://; write redis://, or rediss:// for TLS")
    if "@" in parts.query or parts.fragment or not 0 < timeout < 86400:
        raise ConfigError(_SHAPE)
    if unknown := options.keys() - _OPTIONS:
        raise ConfigError(f"{min(unknown)} is not an option of a Redis QUEUE_URL; there are {', '.join(_OPTIONS)}")
    if not re.fullmatch(r"[\w.:-]{1,64}", prefix := options.get("prefix", "mailq")):
        raise ConfigError("the prefix in QUEUE_URL must be 1 to 64 letters, digits, '_', '.', ':' and '-'")
    tls = parts.scheme == "rediss"
    files = {name: options[name] for name in _FILES if name in options}
    if files and not tls:
        raise ConfigError(f"QUEUE_URL has {min(files)}, so it must start with rediss://")
    if not all(map(os.path.isabs, files.values())):
        raise ConfigError(
            "the ssl_ files in QUEUE_URL need absolute paths: app and worker may start in different folders"
        )
    if parts.password and not (tls or _is_loopback(host) or options.get("allow_cleartext_password") == "true"):
        raise ConfigError(
            "QUEUE_URL would send Redis's password over the network in clear. Use rediss:// or, on a private"
            " network that you trust, add ?allow_cleartext_password=true"
        )
    where = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}/{db}"
    client = {
        "host": host,
        "port": port,
        "db": db,
        "username": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "") or None,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "ssl": tls,
        "ssl_check_hostname": True,
        **files,
    }
    return RedisUrl(where if prefix == "mailq" else f"{where}?prefix={prefix}", f"{{{prefix}}}:", client)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
