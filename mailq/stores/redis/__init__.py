"""Jobs in Redis. docs/redis.md describes the keys."""

from __future__ import annotations

from importlib.util import find_spec

from mailq.errors import ConfigError
from mailq.jobs.store import Store


def open_redis(url: str) -> Store:
    if not find_spec("redis"):
        raise ConfigError("a Redis store needs the redis extra: pip install '.[redis]'")
    from mailq.stores.redis.address import parse
    from mailq.stores.redis.server import RedisServer
    from mailq.stores.redis.store import RedisStore

    return RedisStore(RedisServer(parse(url)))
