"""A database server's URL, as apps already have it."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from mailq.errors import ConfigError

SCHEMA_OPTIONS = ("schema", "currentschema", "search_path")

_HOST = r"(?:\[[^\]]*\]|[^\s:/?@,\[]*)(?::\d{0,5})?"
# A socket's path, which for Cloud SQL has colons: after a slash, with its slashes escaped, or as Go's drivers take it.
_SOCKET = r"/(?P<path>/[^?@]+?)(?=/[^/?@]+/?(?:\?|$))|(?P<escaped>%2[Ff][^\s/?@,]*?)(?::(?P<port>\d{1,5}))?"
_SOCKET += r"|unix\((?P<wrapped>/[^?@)]+)\)"
# urlsplit would cut a password at an unescaped / ? or #, and then show the rest in an error.
_URL = re.compile(
    rf"(?P<scheme>\w+)(?:\+\w+)?://(?:(?P<user>[^:/?]*?)(?::(?P<password>.*?))?@)??"
    rf"(?P<hosts>{_SOCKET}|{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?@/]*)/?)?"
    r"(?:\?(?P<query>[\w.-]+=.*|))?"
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
    ambiguous: bool

    @property
    def is_local(self) -> bool:
        hosts = self.options["host"].split(",") if "host" in self.options else [host for host, _ in self.hosts]
        return all(host in ("localhost", "127.0.0.1", "::1") or host.startswith("/") for host in hosts)

    @property
    def search_path(self) -> str | None:
        """For PostgreSQL: the schemas that the URL names, quoted."""
        path = next(filter(None, map(self.options.get, SCHEMA_OPTIONS)), None)
        return path and ", ".join('"{}"'.format(one.strip().replace('"', '""')) for one in path.split(","))

    def unknown_option(self, name: str, known: list[str]) -> ConfigError:
        from difflib import get_close_matches

        guess = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
        which = " (in a password, write ? as %3F and & as %26)" if self.ambiguous else f", {name[:40]}"
        return ConfigError(f"QUEUE_URL has an unknown option{which}{guess}")


def parse_url(url: str) -> DatabaseUrl:
    if not (match := _URL.fullmatch(url.strip())):
        raise ConfigError(f"QUEUE_URL must look like {url.partition(':')[0]}://user:password@host:port/database")
    pairs = [pair.partition("=") for pair in (match["query"] or "").split("&") if pair]
    options = {name.lower().replace("-", "_"): unquote(value) for name, _, value in pairs}
    options = {name: value for name, value in options.items() if not _FOREIGN.fullmatch(name)}
    user = options.pop("user", unquote(match["user"] or ""))
    password = options.pop("password", unquote(match["password"] or ""))
    socket = match["path"] or match["escaped"] or match["wrapped"]
    hosts = [(unquote(socket), match["port"] or "")] if socket else list(map(_host, match["hosts"].split(",")))
    if any(port and not 0 < int(port) < 65536 for _, port in hosts):
        raise ConfigError("QUEUE_URL: the port must be from 1 to 65535")
    # A password with an unescaped ? or & can pass for options, whose names must then not be shown.
    ambiguous = bool(re.search(r"@|(^|&)\w*password=", match["query"] or "", re.IGNORECASE))
    shown = f"{match['scheme'].lower()}://{user and user + '@'}{match['hosts']}/{match['database'] or ''}"
    timeouts = _seconds(options, "connect_timeout", 5), _seconds(options, "read_timeout", 10)
    return DatabaseUrl(user, password, hosts, unquote(match["database"] or ""), options, shown, *timeouts, ambiguous)


def _host(item: str) -> tuple[str, str]:
    host, colon, port = item.rpartition(":")
    host, port = (host, port) if colon and not item.endswith("]") else (item, "")
    return unquote(host.strip("[]")), port


def _seconds(options: dict[str, str], name: str, default: int) -> int:
    value = options.pop(name, str(default))
    if not (value.isdecimal() and int(value) <= 86400):
        raise ConfigError(f"QUEUE_URL: {name} must be a whole number of seconds, up to 86400")
    return int(value) or 86400  # to the drivers, zero means no limit
