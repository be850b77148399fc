"""One parcel as a server can take it: its commands, and the fates that their replies give."""

from __future__ import annotations

from mailq.drivers.base import DeliveryStatus, RecipientResult, Results, Submission
from mailq.drivers.smtp.connection import command_bytes
from mailq.drivers.smtp.replies import Reply, Stage, by_digit, sort


class Transaction:
    def __init__(self, submission: Submission, extensions: dict[str, str], reset: bool) -> None:
        """With `reset`, it starts with RSET."""
        self.submission, self.content = submission, submission.content
        self.recipients = submission.recipients  # those who have no fate yet
        self.results: Results = {}
        self.sender_refused = False
        self._partly_heard = False  # the server answered for some recipients, but did not take them all
        self.first_rcpt = reset + 1  # its place among the commands
        options = self._utf8_option(extensions) + self._size_option(extensions)
        self.commands = ["RSET"] * reset + [f"MAIL FROM:<{submission.sender}>{options}"]
        self.commands += [*(f"RCPT TO:<{address}>" for address in self.recipients), "DATA"]
        try:
            self.envelope = command_bytes(self.commands)
        except ValueError as error:
            self._refuse(self.recipients, str(error))

    def judge_envelope(self, replies: list[Reply]) -> bool:
        """Give a fate to each recipient who was turned away. True if the body may follow."""
        mail, *answers, data = replies[self.first_rcpt - 1 :]
        if not mail.positive:
            self.sender_refused = True
            self.settle(sort(mail, Stage.MAIL))
            return False
        answered = dict(zip(self.recipients, answers, strict=True))
        self.recipients = taken = [address for address, reply in answered.items() if reply.positive]
        for address, reply in answered.items():
            if reply.positive:
                continue
            result = sort(reply, Stage.RCPT)
            if result.kind is DeliveryStatus.DOUBTFUL and taken:  # others were let through, so the sender is in order
                result = RecipientResult(by_digit(result.reply), result.reply, particular=True)
            elif result.kind is DeliveryStatus.OVERFLOW and len(answered) == 1:
                result = RecipientResult(DeliveryStatus.DEFERRED, result.reply, particular=True)
            elif result.spends_connection and taken and data.code == 354:
                result = RecipientResult(DeliveryStatus.OVERFLOW, result.reply)
            self.results[address] = result
            self._partly_heard |= answers[0].positive or not result.spends_connection
        if taken and data.code != 354:
            self.settle(sort(data, Stage.DATA))
        return bool(taken) and data.code == 354

    def settle(self, result: RecipientResult) -> None:
        """One fate for all who have none yet."""
        if result.kind is DeliveryStatus.OVERFLOW and len(self.submission.recipients) == 1:
            result = RecipientResult(by_digit(result.reply), result.reply)
        if result.kind is DeliveryStatus.REFUSED or result.kind is DeliveryStatus.DOUBTFUL:
            result = result._replace(whole=True)
        for address in self.recipients:
            self.results[address] = result

    def blame_relay(self) -> None:
        """A new connection ended too, so its age was not the cause."""
        for address, result in self.results.items():
            if result.spends_connection:
                kind = DeliveryStatus.THROTTLED if result.reply.startswith("4") else DeliveryStatus.DOUBTFUL
                # Servers hang up after too many recipients, or too many unknown ones. Fewer will get further.
                self.results[address] = RecipientResult(
                    DeliveryStatus.OVERFLOW if self._partly_heard else kind, result.reply
                )

    def _utf8_option(self, extensions: dict[str, str]) -> str:
        submission = self.submission
        if not submission.downgrade and submission.sender.isascii() and all(map(str.isascii, self.recipients)):
            return ""
        if "smtputf8" in extensions:
            return " SMTPUTF8 BODY=8BITMIME" if "8bitmime" in extensions else " SMTPUTF8"
        reason = "address is not ASCII, and the relay does not offer SMTPUTF8"
        self._refuse([address for address in self.recipients if not address.isascii()], f"the {reason}")
        if not submission.sender.isascii():
            self._refuse(self.recipients, f"the sender's {reason}", whole=True)
        if submission.downgrade:
            self.content = submission.downgrade()
        return ""

    def _size_option(self, extensions: dict[str, str]) -> str:
        if (limit := extensions.get("size")) is None:
            return ""
        size = sum(map(len, self.content))
        if limit.isdecimal() and len(limit) < 20 and 0 < int(limit) < size:
            reason = f"the mail is {size:,} bytes, and the relay takes at most {int(limit):,} (SIZE)"
            self._refuse(self.recipients, reason, whole=True)
        return f" SIZE={size}"

    def _refuse(self, addresses: list[str], reason: str, whole: bool = False) -> None:
        self.results |= dict.fromkeys(
            addresses, RecipientResult(DeliveryStatus.REFUSED, reason, particular=True, whole=whole)
        )
        self.recipients = [address for address in self.recipients if address not in self.results]
