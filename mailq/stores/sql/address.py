"""A database server's URL, as apps already have it."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from mailq.errors import ConfigError

_HOST = r"(?:\[[^\]]*\]|[^\s:/?@,\[]*)(?::\d{0,5})?"
# urlsplit would cut a password at an unescaped / ? or #, and then show the rest in an error.
_URL = re.compile(
    rf"(?P<scheme>\w+)(?:\+\w+)?://(?:(?P<user>[^:/?]*?)(?::(?P<password>.*?))?@)??"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?@/]*)/?)?(?:\?(?P<query>[\w.-]+=.*|))?"
)
# Options that other libraries read from the same URL, and that mean nothing to mailq's own connections.
_FOREIGN = re.compile(
    r"charset|collation|encoding|use_?unicode|autocommit|local_infile|binary_prefix|client_flag|init_command|sql_mode"
    r"|parsetime|loc|(server)?timezone|pgbouncer|supa|pool\w*|connection_limit|conn_\w+|\w*statement_cache\w*"
    r"|prepare\w+|async_fallback|reconnect|command_timeout|socket_timeout|write_timeout|atomic_requests"
)


class DatabaseUrl(NamedTuple):
    user: str
    password: str
    hosts: list[tuple[str, str]]  # each with its port; either may be empty
    database: str
    options: dict[str, str]  # names in lower case, with _ for -
    shown: str  # without password and options
    connect_timeout: int
    read_timeout: int

    @property
    def is_local(self) -> bool:
        hosts = self.options["host"].split(",") if "host" in self.options else [host for host, _ in self.hosts]
        return all(host in ("localhost", "127.0.0.1", "::1") or host.startswith("/") for host in hosts)


def parse_url(url: str) -> DatabaseUrl:
    if not (match := _URL.fullmatch(url.strip())):
        raise ConfigError(f"QUEUE_URL must look like {url.partition(':')[0]}://user:password@host:port/database")
    pairs = [pair.partition("=") for pair in (match["query"] or "").split("&") if pair]
    options = {name.lower().replace("-", "_"): unquote(value) for name, _, value in pairs}
    options = {name: value for name, value in options.items() if not _FOREIGN.fullmatch(name)}
    user = options.pop("user", unquote(match["user"] or ""))
    password = options.pop("password", unquote(match["password"] or ""))
    hosts = []
    for item in match["hosts"].split(","):
        host, colon, port = item.rpartition(":")
        host, port = (host, port) if colon and not item.endswith("]") else (item, "")
        if port and not 0 < int(port) < 65536:
            raise ConfigError("QUEUE_URL: the port must be from 1 to 65535")
        hosts.append((unquote(host.strip("[]")), port))
    shown = f"{match['scheme'].lower()}://{user and user + '@'}{match['hosts']}/{match['database'] or ''}"
    timeouts = _seconds(options, "connect_timeout", 5), _seconds(options, "read_timeout", 10)
    return DatabaseUrl(user, password, hosts, unquote(match["database"] or ""), options, shown, *timeouts)


def unknown_option(name: str, known: list[str]) -> ConfigError:
    from difflib import get_close_matches

    guess = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
    return ConfigError(f"QUEUE_URL has an unknown option, {name[:40]}{guess}")


def _seconds(options: dict[str, str], name: str, default: int) -> int:
    value = options.pop(name, str(default))
    if not (value.isdecimal() and int(value) <= 86400):
        raise ConfigError(f"QUEUE_URL: {name} must be a whole number of seconds, up to 86400")
    return int(value) or 86400  # to the drivers, zero means no limit
