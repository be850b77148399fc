"""A real SMTP server on a free loopback port, which misbehaves on cue."""

import email
import email.policy
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.waiting import wait_until

HANG_UP = object()
SILENCE = object()


@dataclass
class Arrival:
    sender: str
    recipients: list[str]
    data: bytes  # as sent, less the dot-stuffing

    @property
    def message(self):
        return email.message_from_string(self.data.decode(), policy=email.policy.default)


@dataclass
class Visit:
    """One connection."""

    number: int
    socket: socket.socket
    sender: str | None = None
    recipients: list[str] = field(default_factory=list)
    data: bytes = b""
    delivered: int = 0


class ScriptedServer:
    """`script(visit, verb, argument)` may answer in the server's place; None leaves it the usual answer.

    The verbs are SMTP's, with CONNECT for the greeting and DOT for the end of a message. The argument of MAIL
    and RCPT is the address. An answer is a reply, HANG_UP, SILENCE, or a list of those. A message counts as
    arrived unless DOT is answered with 4xx or 5xx.
    """

    def __init__(self, script=None, extensions=("PIPELINING", "8BITMIME", "SMTPUTF8", "SIZE 104857600")):
        self.script, self.extensions = script, list(extensions)
        self.arrivals, self.commands, self.visits = [], [], []
        self.open = 0
        self.lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def recipients(self):
        """One entry for each copy that arrived."""
        return [address for arrival in self.arrivals for address in arrival.recipients]

    def wait_for(self, count, **options):
        wait_until(lambda: len(self.arrivals) >= count, **options)
        return self.arrivals

    def close(self):
        for open_socket in [self._listener, *(visit.socket for visit in self.visits)]:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.visits.append(visit := Visit(len(self.visits) + 1, connection))
                threading.Thread(target=self._serve, args=[visit], daemon=True).start()

    def _serve(self, visit):
        with self.lock:
            self.open += 1
        with suppress(OSError), visit.socket, visit.socket.makefile("rb") as lines:
            self._answer(visit, "CONNECT", "", "220 test ready")
            for line in lines:
                self.commands.append(command := line.decode().rstrip("\r\n"))
                self._command(visit, command, lines)
        with self.lock:
            self.open -= 1

    def _command(self, visit, command, lines):
        verb, _, argument = command.partition(" ")
        address = argument.partition("<")[2].rpartition(">")[0]
        if verb == "EHLO":
            self._answer(visit, verb, argument, "".join(f"250-{e}\r\n" for e in ["test", *self.extensions]) + "250 OK")
        elif verb == "MAIL":
            usual = "250 2.1.0 ok" if visit.sender is None else "503 5.5.1 nested MAIL"
            if self._answer(visit, verb, address, usual):
                visit.sender = address
        elif verb == "RCPT":
            if visit.sender is None:
                visit.socket.sendall(b"503 5.5.1 MAIL first\r\n")
            elif self._answer(visit, verb, address, "250 2.1.5 ok"):
                visit.recipients.append(address)
        elif verb == "DATA":
            if self._answer(visit, verb, "", "354 go on" if visit.recipients else "554 5.5.1 no valid recipients"):
                self._receive(visit, lines)
        elif verb == "RSET":
            visit.sender, visit.recipients = None, []
            self._answer(visit, verb, "", "250 ok")
        else:
            usual = {"AUTH": "235 2.7.0 ok", "QUIT": ["221 bye", HANG_UP], "NOOP": "250 ok", "HELO": "250 ok"}
            self._answer(visit, verb, argument, usual.get(verb, "502 5.5.2 unknown command"))

    def _receive(self, visit, lines):
        body = []
        while (line := lines.readline()) != b".\r\n":
            if not line:
                raise ConnectionAbortedError
            body.append(line.removeprefix(b"."))
        visit.data = b"".join(body)
        self._answer(visit, "DOT", "", f"250 2.0.0 queued as {visit.number}-{visit.delivered}")
        visit.sender, visit.recipients = None, []

    def _answer(self, visit, verb, argument, usual):
        answer = (self.script and self.script(visit, verb, argument)) or usual
        steps = answer if isinstance(answer, list) else [answer]
        positive = not (isinstance(steps[0], str) and steps[0][0] in "45")
        if verb == "DOT" and positive:
            visit.delivered += 1
            self.arrivals.append(Arrival(visit.sender, visit.recipients, visit.data))
        for step in steps:
            while step is SILENCE and visit.socket.recv(65536):
                pass
            if step is SILENCE or step is HANG_UP:
                raise ConnectionAbortedError
            visit.socket.sendall(step.encode() + b"\r\n")
        return positive
