"""Runs transactions on one connection.

With PIPELINING, a message's body, its final dot and the next message's envelope leave in one write, so each
message costs one round trip.
"""

from __future__ import annotations

import asyncio
from typing import Protocol

from mailq.drivers.base import WITHDRAWN, DeliveryStatus, RecipientResult, Submission
from mailq.drivers.smtp.connection import SmtpConnection, command_bytes
from mailq.drivers.smtp.replies import LOST, Reply, Stage, sort
from mailq.drivers.smtp.transaction import Transaction

SLOW = 1.0  # seconds after a dot for which the next mail will wait on the same connection


class Source(Protocol):
    """Where a connection gets its parcels, and what outlives it."""

    overlap: bool  # whether the relay answers a dot soon enough for the next envelope to go with it

    def poll(self) -> Submission | None: ...

    def put_back(self, submission: Submission) -> None: ...

    def shrink(self) -> bool:
        """Do with one connection fewer for a while. False if this is the only one."""


class SmtpSession:
    def __init__(
        self, link: SmtpConnection, source: Source, timeout: float, barrier: asyncio.Future[None] | None
    ) -> None:
        self.link = link
        self.barrier = barrier  # done when the last delivery on this connection is on record
        self.reused = False  # it has carried mail or stood idle, so a new connection might fare better
        self.in_hand: list[Submission] = []
        self._source, self._timeout = source, timeout
        self._pipelining = "pipelining" in link.extensions
        self._dirty = False  # a transaction was left unfinished, so the next starts with RSET

    def usable(self) -> bool:
        if self.link.replies:
            self.link.abort("the server spoke unasked")
        return not self.link.lost

    async def carry(self, submission: Submission) -> Submission | None:
        """Send this parcel and those that follow on its heels. Returns one that needs a new connection."""
        current = self._begin(submission)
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
            self.in_hand.remove(current.submission)
            if (current.sender_refused and self.reused) or any(
                one.spends_connection for one in current.results.values()
            ):
                return self._leave(current, following)
            self.reused = True
            current.submission.finish(current.results)
            current = following
        return None

    def _begin(self, submission: Submission) -> Transaction | None:
        self.in_hand.append(submission)
        transaction = Transaction(submission, self.link.extensions, self._dirty)
        if not transaction.recipients:
            self.in_hand.remove(submission)
            submission.finish(transaction.results)
            return None
        self._dirty = False
        return transaction

    async def _envelope_replies(self, transaction: Transaction) -> list[Reply]:
        if self._pipelining:
            return await self.link.read(len(transaction.commands), self._timeout)
        replies: list[Reply] = []
        first_rcpt = transaction.first_rcpt
        for index, command in enumerate(transaction.commands):
            needed = replies[first_rcpt:] if command == "DATA" else replies[first_rcpt - 1 : first_rcpt]
            if index >= first_rcpt and not any(reply.positive for reply in needed):
                replies.append(Reply(503, "not asked"))
            else:
                self.link.write(command_bytes([command]))
                replies += await self.link.read(1, self._timeout)
        return replies

    async def _send_body(self, transaction: Transaction) -> Transaction | None:
        """Returns the transaction whose envelope went with the dot."""
        link, submission = self.link, transaction.submission
        tail = await link.stream(transaction.content, self._timeout)
        if self.barrier and not self.barrier.done():
            await self.barrier
        if link.lost or link.replies:  # it hung up or spoke before the dot, so it has not taken the mail
            link.abort("the server answered before the end of the message")
            transaction.settle(sort((await link.read(1, 0))[0], Stage.DATA))
            return None
        if not submission.wanted():
            link.abort("the mail was withdrawn")
            transaction.settle(WITHDRAWN)
            return None
        following = None
        if self._pipelining and self._source.overlap and (next_parcel := self._source.poll()):
            following = self._begin(next_parcel)
        submission.handed_over = True
        link.write(b"".join([*tail, b".\r\n", following.envelope if following else b""]))
        self._source.overlap = prompt = await link.wait(1, SLOW)
        if following and not prompt:
            self._put_back(following)
        self._judge_dot(transaction, *await link.read(1, 10 * self._timeout))
        if following and not prompt:
            link.abort("the next mail went by another connection")
            return None
        return following

    def _judge_dot(self, transaction: Transaction, reply: Reply) -> None:
        if reply.positive:
            transaction.settle(RecipientResult(DeliveryStatus.ACCEPTED, str(reply)))
        elif reply.code == LOST:
            transaction.settle(
                RecipientResult(
                    DeliveryStatus.UNKNOWN, f"may have been delivered: {reply} after the end of the message"
                )
            )
        else:
            transaction.settle(sort(reply, Stage.DATA))
            transaction.submission.handed_over = False
            return  # with no barrier: the parcel may go again, and would wait for its own record
        self.barrier = transaction.submission.recorded

    def _leave(self, current: Transaction, following: Transaction | None) -> Submission | None:
        """The connection is spent, and nobody got `current`. Returns its parcel if that should try a new one."""
        self.link.abort("the connection is spent")
        # Before anything is put back, which could open another connection.
        fewer = (
            any(result.kind is DeliveryStatus.CROWDED for result in current.results.values()) and self._source.shrink()
        )
        if following:
            self._put_back(following)
        if fewer:
            self._source.put_back(current.submission)
        elif self.reused:
            return current.submission
        else:
            current.blame_relay()
            current.submission.finish(current.results)
        return None

    def _put_back(self, transaction: Transaction) -> None:
        self.in_hand.remove(transaction.submission)
        self._source.put_back(transaction.submission)
