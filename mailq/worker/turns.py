"""The queues that use one handler's lane share its connections, so they take turns at claiming."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Turns:
    """Without it, a thousand queues would each fill their slots, and hold jobs that can't start for minutes."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()  # first come, first served
        self.held = 0  # claimed and not yet ended, in all the queues
        self._fewer = asyncio.Event()

    def count(self, change: int) -> None:
        self.held += change
        self._fewer.set()

    async def until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._fewer.clear()
            await self._fewer.wait()
