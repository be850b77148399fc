"""This process's share of a relay's rate. It takes permits from the store in batches and hands them to mail."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from mailq.delivery.rate.state import HOLD, Grant, Request, deal, size
from mailq.errors import StoreError
from mailq.jobs.handler import Allowance
from mailq.jobs.record import new_token
from mailq.jobs.store import Store
from mailq.settings.rate import Limit

REPORT = 0.1  # seconds between reports to the store, while there is something to report
MARGIN = 1000  # ms that a message has to leave after its permit was last checked


class Pace(NamedTuple):
    """How one mail waits for the rate."""

    bulk: bool = False
    patience: float = 1.1  # seconds; enough for a limit per second
    eager: bool = True  # after that it goes to as many as it may; and it makes way for others after each part


@dataclass(slots=True)
class _Stock:
    """Permits that run out together."""

    until: int = 0
    free: int = 0
    out: int = 0  # with mail on its way
    taken: int = 0  # ever
    bulk_until: int = 0  # bulk mail gets none once `taken` reaches this


class Permit(NamedTuple):
    recipients: int
    stock: _Stock


class Meter:
    def __init__(self, store: Store, relay: str, limits: Sequence[Limit]) -> None:
        self._store, self._relay, self._limits = store, relay, limits
        self.tight = False  # whether mail is competing for the last permits
        self._holder, self._stock = new_token(), _Stock()
        self._used: list[tuple[int, int]] = []
        self._largest = [min(size(limit, bulk) for limit in limits) for bulk in (False, True)]
        self._lately = 0  # permits used in the last round of upkeep
        self._awaited = 0  # permits that mail in hand waits for
        self._listed = False  # whether the store may have us down as holding or waiting
        self._line, self._dealing = asyncio.Lock(), asyncio.Lock()
        self._upkeep: asyncio.Task[None] | None = None

    async def offer(self, wanted: int, promised: int) -> Allowance:
        """For how many recipients mail may be claimed, beyond those `promised` to mail that was."""
        promised += self._awaited
        if (short := promised + wanted - self._usable(bulk=True)) <= 0:
            return Allowance(wanted)
        grant = await self._deal(least=max(1, short - wanted + 1), most=short, bulk=True)
        self.tight = grant.room < wanted
        if (spare := self._usable(bulk=True) - promised) > 0:
            return Allowance(min(spare, wanted))
        if (spare := self._usable(bulk=False) + grant.room - promised) > 0:
            return Allowance(min(spare, wanted), grant.bulk_wait / 1000, min_priority=0)
        return Allowance(0, grant.wait / 1000)

    async def take(self, wanted: int, pace: Pace) -> Permit | None:
        """A permit for as many of these recipients as one window holds. None if it would take too long."""
        wanted = min(wanted, self._largest[pace.bulk])
        if self._awaited or self._usable(pace.bulk) < wanted:
            self._awaited += wanted
            try:
                deadline = time.monotonic() + pace.patience
                async with self._line:
                    await self._await(wanted, pace, deadline)
            finally:
                self._awaited -= wanted
        count, stock = min(wanted, self._usable(pace.bulk)), self._stock
        if count < (1 if pace.eager else wanted):
            return None
        stock.free, stock.out, stock.taken = stock.free - count, stock.out + count, stock.taken + count
        return Permit(count, stock)

    def honours(self, permit: Permit) -> bool:
        return self._store.now() < permit.stock.until

    def settle(self, permit: Permit, used: int) -> None:
        """The relay has answered, or never will. What was not used is free again."""
        stock, unused = permit.stock, permit.recipients - used
        stock.free, stock.out, stock.taken = stock.free + unused, stock.out - permit.recipients, stock.taken - unused
        if used and stock is self._stock:  # one that ran out was counted then
            now = self._store.now()
            if self._used and self._used[-1][0] == now:
                used += self._used.pop()[1]
            self._used.append((now, used))

    async def close(self) -> None:
        async with self._dealing:
            if self._upkeep:
                self._upkeep.cancel()
            if self._listed or self._used:
                with suppress(StoreError):  # not on a thread: at exit, Python starts none
                    deal(self._store, self._relay, self._limits, Request(self._holder, self._stock.out, self._used))
            self._stock, self._used, self._listed, self._upkeep = _Stock(), [], False, None

    def _usable(self, bulk: bool) -> int:
        stock = self._stock
        if self._store.now() >= stock.until:
            return 0
        return max(0, min(stock.free, stock.bulk_until - stock.taken)) if bulk else stock.free

    async def _await(self, wanted: int, pace: Pace, deadline: float) -> None:
        while (short := wanted - self._usable(pace.bulk)) > 0:
            patience = max(1, round((deadline - time.monotonic()) * 1000))
            grant = await self._deal(short, short, pace.bulk, patience)
            if self._usable(pace.bulk) >= wanted:
                return
            wait = grant.bulk_wait if pace.bulk else grant.wait
            # What others hold may come back unused, so it is worth a moment even when the window is long.
            if time.monotonic() + (2 * REPORT if grant.contested else wait / 1000) > deadline:
                if pace.eager:
                    await self._deal(1, short, pace.bulk)
                return
            await asyncio.sleep(min(wait / 1000, REPORT))

    async def _deal(self, least: int = 0, most: int = 0, bulk: bool = False, patience: int = 0) -> Grant:
        # Shielded: a deal that is made in the store must also be booked here.
        task = asyncio.ensure_future(self._deal_alone(least, most, bulk, patience))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def _deal_alone(self, least: int, most: int, bulk: bool, patience: int) -> Grant:
        async with self._dealing:
            stock, used, self._used = self._stock, self._used, []
            free, taken = stock.free, stock.taken
            request = Request(self._holder, free + stock.out, used, least, most, 2 * self._lately, bulk, patience)
            try:
                grant = await asyncio.to_thread(deal, self._store, self._relay, self._limits, request)
            except StoreError:
                self._used[:0] = used
                raise
            if not grant.kept:
                self._stock = stock = _Stock()
                free = taken = 0
            stock.until, stock.free = grant.until - MARGIN, stock.free + grant.permits
            stock.bulk_until = taken + free + grant.permits + grant.daily_room
            self._listed = bool(request.keep or grant.permits or patience)
            if self._listed and not self._upkeep:
                self._upkeep = asyncio.create_task(self._keep_up())
            return grant

    async def _keep_up(self) -> None:
        """Report what was used, renew what is out, and give back what lies idle."""
        try:
            while self._listed or self._used:
                stock, taken = self._stock, self._stock.taken
                await asyncio.sleep(REPORT)
                self._lately = max(0, stock.taken - taken)
                stock = self._stock
                if self._line.locked():  # whoever waits deals just as often
                    continue
                idle = not self._lately and not self._dealing.locked() and (stock.free or not stock.out)
                if idle:
                    stock.free = 0
                if idle or self._used or stock.until - self._store.now() < HOLD * 2 // 3:
                    try:
                        await self._deal()
                    except StoreError:
                        await asyncio.sleep(1)
        finally:
            self._upkeep = None
