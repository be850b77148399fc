"""Wakes a worker when the script announces a waiting job."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Any

import redis


class RedisListener:
    """Subscribes on a thread of its own, so that a dead server holds up neither `wait` nor `wake`."""

    def __init__(self, client: Any, channel: str) -> None:
        self._client, self._channel = client, channel
        self._notified, self._closed = threading.Event(), threading.Event()
        self._owner = 0  # the process in which the thread runs

    def wait(self, seconds: float) -> None:
        if self._owner != os.getpid():
            self._owner, self._closed = os.getpid(), threading.Event()
            threading.Thread(target=self._listen, args=[self._closed], name="mailq-redis", daemon=True).start()
        if self._notified.wait(seconds):
            self._notified.clear()

    def wake(self) -> None:
        self._notified.set()

    def close(self) -> None:
        self._owner = 0
        self._closed.set()

    def _listen(self, closed: threading.Event) -> None:
        while not closed.is_set():
            with suppress(redis.RedisError, OSError), self._client.pubsub() as subscription:
                subscription.subscribe(self._channel)
                while not closed.is_set():
                    if subscription.get_message(timeout=1):  # the confirmation too: a job may have come before it
                        self._notified.set()
            closed.wait(1)
