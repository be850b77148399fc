"""Runs transactions on one connection.

With PIPELINING, a message's body, its final dot and the next message's envelope leave in one write, so each
message costs one round trip.
"""

from __future__ import annotations

import asyncio
from typing import Protocol

from mailq.drivers.parcel import WITHDRAWN, Fate, Fates, Kind, Parcel
from mailq.drivers.smtp.link import Link, command_bytes
from mailq.drivers.smtp.replies import LOST, Reply, Stage, by_digit, sort

SLOW = 1.0  # seconds after a dot for which the next mail will wait on the same connection


class Source(Protocol):
    """Where a connection gets its parcels, and what outlives it."""

    overlap: bool

    def poll(self) -> Parcel | None: ...

    def put_back(self, parcel: Parcel) -> None: ...


class Transaction:
    """A parcel as this server can take it."""

    def __init__(self, parcel: Parcel, extensions: dict[str, str], reset: bool) -> None:
        self.parcel, self.reset = parcel, reset
        self.content, self.recipients = parcel.content, parcel.recipients
        self.fates: Fates = {}
        options = ""
        if parcel.downgrade or not (parcel.sender.isascii() and all(map(str.isascii, self.recipients))):
            if "smtputf8" in extensions:
                options = " SMTPUTF8 BODY=8BITMIME" if "8bitmime" in extensions else " SMTPUTF8"
            else:
                self._refuse("the address is not ASCII, and the relay does not offer SMTPUTF8", only_utf8=True)
                self.content = parcel.downgrade() if parcel.downgrade else self.content
                if not parcel.sender.isascii():
                    self._refuse("the sender's address is not ASCII, and the relay does not offer SMTPUTF8")
        if (limit := extensions.get("size")) is not None:
            size = sum(map(len, self.content))
            options += f" SIZE={size}"
            if limit.isdecimal() and len(limit) < 20 and 0 < int(limit) < size:
                self._refuse(f"the mail is {size:,} bytes, and the relay takes at most {int(limit):,} (SIZE)")
        self.commands = ["RSET"] * reset + [f"MAIL FROM:<{parcel.sender}>{options}"]
        self.commands += [*(f"RCPT TO:<{address}>" for address in self.recipients), "DATA"]
        try:
            self.envelope = command_bytes(self.commands)
        except ValueError as error:
            self._refuse(str(error))

    def _refuse(self, reason: str, only_utf8: bool = False) -> None:
        for address in self.recipients:
            if not (only_utf8 and address.isascii()):
                self.fates[address] = Fate(Kind.REFUSED, reason, particular=True)
        self.recipients = [address for address in self.recipients if address not in self.fates]

    def judge_envelope(self, replies: list[Reply]) -> bool:
        """Give a fate to each recipient who was turned away. True if the body may follow."""
        mail, *answers, data = replies[self.reset :]
        if mail.code // 100 != 2:
            self.settle(sort(mail, Stage.MAIL))
            return False
        taken = [address for address, reply in zip(self.recipients, answers, strict=True) if reply.code // 100 == 2]
        for address, reply in zip(self.recipients, answers, strict=True):
            if reply.code // 100 != 2:
                fate = sort(reply, Stage.RCPT)
                if fate.kind is Kind.DOUBTFUL and taken:  # others were let through, so the sender is in order
                    fate = Fate(by_digit(fate.reply), fate.reply, particular=True)
                elif fate.kind is Kind.OVERFLOW and not taken and len(self.recipients) == 1:
                    fate = Fate(Kind.DEFERRED, fate.reply, particular=True)
                elif fate.kind is Kind.STALE and taken and data.code == 354:
                    fate = Fate(Kind.OVERFLOW, fate.reply)
                self.fates[address] = fate
        self.recipients = taken
        if taken and data.code != 354:
            self.settle(sort(data, Stage.DATA))
        return bool(taken) and data.code == 354

    def settle(self, fate: Fate) -> None:
        """One fate for all who have none yet."""
        if fate.kind is Kind.OVERFLOW and len(self.parcel.recipients) == 1:
            fate = Fate(by_digit(fate.reply), fate.reply)
        for address in self.recipients:
            self.fates[address] = fate


class Session:
    def __init__(self, link: Link, source: Source, timeout: float, barrier: asyncio.Future[None] | None) -> None:
        self.link = link
        self.barrier = barrier  # done when the last result from this connection is safe
        self._source, self._timeout = source, timeout
        self._pipelining = "pipelining" in link.extensions
        self._used = False
        self._dirty = False  # a transaction was left unfinished, so the next starts with RSET
        self.in_hand: list[Parcel] = []

    def usable(self) -> bool:
        if self.link.replies:
            self.link.abort("the server spoke unasked")
        return not self.link.lost

    async def carry(self, parcel: Parcel) -> Parcel | None:
        """Send this parcel and those that follow on its heels. Returns one that needs a new connection."""
        current = self._begin(parcel)
        if current and self._pipelining:
            self.link.write(current.envelope)
        while current:
            replies = await self._envelope_replies(current)
            following = None
            if current.judge_envelope(replies):
                following = await self._send_body(current)
            elif replies[-1].code == 354:
                self.link.abort("the server asked for a message that has no recipient")
            else:
                self._dirty = True
            if self._finish(current, mail_refused=replies[current.reset].code // 100 != 2):
                if following:
                    self._source.put_back(following.parcel)
                self.in_hand.clear()
                return current.parcel
            current = following
        return None

    def _begin(self, parcel: Parcel) -> Transaction | None:
        self.in_hand.append(parcel)
        transaction = Transaction(parcel, self.link.extensions, self._dirty)
        if not transaction.recipients:
            self.in_hand.remove(parcel)
            parcel.finish(transaction.fates)
            return None
        self._dirty = False
        return transaction

    async def _envelope_replies(self, transaction: Transaction) -> list[Reply]:
        commands = transaction.commands
        if self._pipelining:
            return await self.link.read(len(commands), self._timeout)
        replies: list[Reply] = []
        first_rcpt = transaction.reset + 1
        for index, command in enumerate(commands):
            needed = replies[first_rcpt:] if command == "DATA" else replies[first_rcpt - 1 : first_rcpt]
            if index >= first_rcpt and not any(reply.code // 100 == 2 for reply in needed):
                replies.append(Reply(503, "not asked"))
            else:
                self.link.write(command_bytes([command]))
                replies += await self.link.read(1, self._timeout)
        return replies

    async def _send_body(self, transaction: Transaction) -> Transaction | None:
        """Returns the transaction whose envelope went with the dot."""
        link, parcel = self.link, transaction.parcel
        tail = await link.stream(transaction.content, self._timeout)
        if self.barrier and not self.barrier.done():
            await self.barrier
        if link.lost or link.replies:  # it hung up or spoke before the dot, so it has not taken the mail
            link.abort("the server answered before the end of the message")
            transaction.settle(sort((await link.read(1, 0))[0], Stage.DATA))
            return None
        if not parcel.wanted():
            link.abort("the mail was withdrawn")
            transaction.settle(WITHDRAWN)
            return None
        following = None
        if self._pipelining and self._source.overlap and (next_parcel := self._source.poll()):
            following = self._begin(next_parcel)
        parcel.handed_over = True
        link.write(b"".join([*tail, b".\r\n", following.envelope if following else b""]))
        self.barrier = parcel.recorded
        self._source.overlap = prompt = await link.wait(1, SLOW)
        if following and not prompt:
            self.in_hand.remove(following.parcel)
            self._source.put_back(following.parcel)
        (reply,) = await link.read(1, 10 * self._timeout)
        if reply.code // 100 == 2:
            transaction.settle(Fate(Kind.ACCEPTED, str(reply)))
        elif reply.code == LOST:
            transaction.settle(Fate(Kind.UNKNOWN, f"may have been delivered: {reply} after the end of the message"))
        else:
            parcel.handed_over = False
            transaction.settle(sort(reply, Stage.DATA))
        if following and not prompt:
            link.abort("the next mail went by another connection")
            return None
        return following

    def _finish(self, transaction: Transaction, mail_refused: bool) -> bool:
        """True if the trouble may be this connection's age, and the parcel should try a new one."""
        fates, used, self._used = transaction.fates, self._used, True
        stale = [address for address, fate in fates.items() if fate.kind is Kind.STALE]
        if stale or (mail_refused and used):
            self.link.abort("the connection is spent")
            if used and not transaction.parcel.handed_over:
                return True
        for address in stale:
            words = fates[address].reply
            fates[address] = Fate(Kind.THROTTLED if words.startswith("4") else Kind.DOUBTFUL, words)
        self.in_hand.remove(transaction.parcel)
        transaction.parcel.finish(fates)
        return False
