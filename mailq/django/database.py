"""One of Django's DATABASES as a QUEUE_URL."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

# MySQL's OPTIONS that win over a setting.
_MYSQL_KEYS = {"database": "NAME", "user": "USER", "password": "PASSWORD", "host": "HOST", "port": "PORT"}
# The rest of PostgreSQL's OPTIONS are libpq's own.
_NOT_LIBPQ = {
    *("assume_role", "isolation_level", "pool", "server_side_binding"),
    *("autocommit", "context", "cursor_factory", "prepare_threshold", "row_factory"),
}


def store_url(connection: Any) -> str | None:
    """None if no queue can live in that database."""
    database = connection.settings_dict
    if connection.vendor == "sqlite":
        name = os.fspath(database["NAME"])
        if not name or name.startswith("file:") or connection.is_in_memory_db():
            return None
        return "sqlite:///" + quote(os.path.abspath(name))
    if connection.vendor == "postgresql":
        return _postgres_url(database)
    return _mysql_url(database) if connection.vendor == "mysql" else None


def _postgres_url(database: Mapping[str, Any]) -> str:
    options = {key: value for key, value in database["OPTIONS"].items() if key not in _NOT_LIBPQ}
    if role := database["OPTIONS"].get("assume_role"):  # it must own the tables, for Django's connection to write
        options["options"] = f"{options.get('options', '')} -c role={role}".strip()
    if any(mark in database["HOST"] for mark in "/,@") or not database["HOST"]:  # a socket, or several hosts
        options |= {"host": database["HOST"], "port": database["PORT"]}
        return _url("postgresql", {**database, "HOST": "", "PORT": ""}, options)
    return _url("postgresql", database, options)


def _mysql_url(database: Mapping[str, Any]) -> str:
    given = dict(database["OPTIONS"])
    if isinstance(given.get("ssl"), Mapping):
        given |= {f"ssl_{key}": given["ssl"].get(key) for key in ("ca", "capath", "cert", "key")}
    address = {setting: given.get(option, database[setting]) for option, setting in _MYSQL_KEYS.items()}
    options = {key: value for key, value in given.items() if key.startswith(("ssl_", "read_default_", "unix_socket"))}
    if address["HOST"].startswith("/"):
        address["HOST"], options["unix_socket"] = "localhost", address["HOST"]
    return _url("mysql", address, options)


def _url(scheme: str, database: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    user, password, name = (quote(str(database[key] or ""), safe="") for key in ("USER", "PASSWORD", "NAME"))
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    host = f"[{database['HOST']}]" if ":" in database["HOST"] else database["HOST"]
    port = f":{database['PORT']}" if database["PORT"] else ""
    query = urlencode({key: value for key, value in options.items() if value not in (None, "")}, quote_via=quote)
    return f"{scheme}://{login}{host}{port}/{name}" + (f"?{query}" if query else "")
