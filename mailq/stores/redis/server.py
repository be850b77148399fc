"""The link to a Redis server: runs the script, keeps its clock, and checks that it is fit to hold jobs."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mailq.errors import StoreError
from mailq.stores.redis.address import RedisUrl
from mailq.stores.redis.listener import RedisListener

RECHECK_S = 10  # seconds between looks at the server's clock and eviction policy

log = logging.getLogger("mailq")

_ADVICE: dict[type[Exception], str] = {
    redis.AuthenticationError: "Check the user and password in QUEUE_URL",
    redis.exceptions.NoPermissionError: "docs/redis.md lists the rights that mailq's user needs",
    redis.exceptions.OutOfMemoryError: "Raise its maxmemory, or lower QUEUE_KEEP_DAYS and run `mailq prune`",
    redis.ReadOnlyError: "This is a replica; QUEUE_URL must name the primary",
    redis.exceptions.MovedError: "In a Cluster, QUEUE_URL must name the node that holds mailq's slot",
    redis.TimeoutError: "Check that it is up, and whether it wants redis:// or rediss://",
}


class RedisServer:
    def __init__(self, address: RedisUrl) -> None:
        self.where, self._prefix = address.where, address.prefix
        self._client = redis.Redis(
            **address.client,
            protocol=2,
            socket_keepalive=True,
            max_connections=10_000,  # one for each thread that is in a call
            # Once, for a link that broke while idle. A timeout is not tried again, so that callers hear soon.
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            redis_connect_func=self._greet,  # type: ignore[arg-type]
        )
        self._script = self._client.register_script(Path(__file__).with_name("store.lua").read_text("utf-8"))
        self._offset: int | None = None  # the server's clock less ours
        self._checked = 0.0
        self._described = False
        self.listener = RedisListener(self._client, f"{address.prefix}wake")

    def now(self) -> int:
        if self._offset is None:
            self._offset = 0
            with suppress(StoreError):  # the call that needs the server will report it
                self.run("ping", None)
        return time.time_ns() // 1_000_000 + self._offset

    def run(self, operation: str, request: object, *attached: bytes | memoryview) -> Any:
        """Run one operation of store.lua."""
        try:
            if self._checked and time.monotonic() > self._checked + RECHECK_S:
                self._recheck()
            return self._script([self._prefix], [operation, msgspec.json.encode(request), *attached])
        except (redis.RedisError, OSError) as error:
            self._client.connection_pool.disconnect(inuse_connections=False)  # the name may lead elsewhere now
            advice = _ADVICE.get(type(error))
            reason = f"{str(error).rstrip('.')}. {advice}" if advice else error
            raise StoreError(f"can't use the store {self.where}: {reason}") from None

    def describe(self) -> None:
        """Log, once, what this server's persistence means for queued jobs."""
        if self._described or not self._checked:
            return
        with suppress(redis.RedisError):
            appending: Any = self._client.info("persistence")
            settings: Any = {}
            with suppress(redis.ResponseError):  # hosted services forbid CONFIG
                settings = self._client.config_get("appendfsync") | self._client.config_get("save")
            log.log(*_persistence(bool(appending.get("aof_enabled")), settings))
            self._described = True

    def close(self) -> None:
        self.listener.close()
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _greet(self, connection: Any) -> None:
        connection.on_connect()
        self._check(connection)

    def _recheck(self) -> None:
        connection = self._client.connection_pool.get_connection()
        try:
            with suppress(redis.ConnectionError):  # the link is made anew, and checked then
                self._check(connection)
        finally:
            self._client.connection_pool.release(connection)

    def _check(self, connection: Any) -> None:
        connection.send_command("INFO", "memory")
        # The volatile-* policies drop only keys that expire, and no job's key does.
        if b"maxmemory_policy:allkeys" in connection.read_response():
            raise redis.RedisError(
                "its maxmemory-policy is one of allkeys-*, which drops jobs when memory is full."
                " Set it to noeviction, or give the queue a server of its own"
            )
        asked = time.time_ns()
        connection.send_command("TIME")
        seconds, micros = map(int, connection.read_response())
        # The server read its clock between our two readings. Ours is moved only as far as that proves it wrong.
        theirs = seconds * 1_000_000_000 + micros * 1000
        self._offset = round((theirs - min(max(theirs, asked), time.time_ns())) / 1_000_000)
        self._checked = time.monotonic()


def _persistence(appending: bool, settings: dict[str, str]) -> tuple[int, str]:
    fix = "Set appendonly yes and appendfsync always"
    if not appending:
        loss = (
            "a restart loses every job" if settings.get("save") == "" else "a crash loses all since its last snapshot"
        )
        return logging.WARNING, f"Redis has appendonly off, so queued jobs are not safe: {loss}. {fix}"
    match settings.get("appendfsync"):
        case "always":
            return logging.INFO, "Redis has appendfsync always: queued jobs are safe from a crash and a power cut"
        case "everysec":
            loss = "a crash or a power cut can lose the last two seconds of jobs; appendfsync always loses none"
            return logging.INFO, f"Redis has appendfsync everysec: {loss}"
        case "no":
            return logging.WARNING, f"Redis has appendfsync no: a power cut can lose half a minute of jobs. {fix}"
    loss = "a crash or a power cut can lose the last seconds of jobs, unless it is always"
    return logging.INFO, f"Redis has appendonly on and does not show its appendfsync: {loss}"
