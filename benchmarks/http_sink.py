"""A fast loopback sink that accepts mail as each provider's HTTP API does, and can model network round trips.

It prints its two ports, and reports its statistics, as the SMTP sink does.
"""

from __future__ import annotations

import argparse
import asyncio
import binascii
import re
import time
from typing import cast

import uvloop

from benchmarks.sink import HEAD_BYTES, Stats

LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
# As a MIME header, a JSON member, Postmark's pair of members, or a form field.
SEQ = re.compile(rb'X-Seq(?:: |": ?"|", ?"Value": ?"|"\r\n\r\n|=)(\d+)')
SES_DATA = re.compile(rb'"Data": ?"')
POSTMARK = b'{"ErrorCode":0,"Message":"OK","MessageID":"b7bc2f4a-e38e-4336-af7d-e6c392c2f817"}'
RESEND = b'{"id":"49a3999c-0ce1-4ea6-ab68-afcd6dc2e794"}'


def answer(path: bytes, mails: int) -> tuple[bytes, bytes]:
    """The status line, with any header that it needs, and the body."""
    match path:
        case b"/v2/email/outbound-emails":
            return b"200 OK", b'{"MessageId":"0102018c-2a7f1e3b-000000"}'
        case b"/email":
            return b"200 OK", POSTMARK
        case b"/email/batch":
            return b"200 OK", b"[%b]" % b",".join([POSTMARK] * mails)
        case b"/emails":
            return b"200 OK", RESEND
        case b"/emails/batch":
            return b"200 OK", b'{"data":[%b]}' % b",".join([RESEND] * mails)
        case b"/v3/mail/send":
            return b"202 Accepted\r\nX-Message-Id: W86EgYT6SQKk0lRflfLRsA", b""
    return b"200 OK", b'{"id":"<1@sender.test>","message":"Queued. Thank you."}'


class Connection(asyncio.Protocol):
    def __init__(self, stats: Stats, rtt_s: float) -> None:
        self.stats, self.rtt_s, self.buffer = stats, rtt_s, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.stats.connections += 1

    def data_received(self, data: bytes) -> None:
        self.stats.first_mail = self.stats.first_mail or time.monotonic()
        self.buffer += data
        start = self.buffer.find(b"\r\n\r\n") + 4
        length = LENGTH.search(self.buffer, 0, start)
        if length and len(self.buffer) >= start + int(length[1]):
            request, self.buffer = self.buffer, bytearray()
            path = bytes(request[:start].split(b" ", 2)[1])
            status, body = answer(path, self.accept(path, request))
            head = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % (status, len(body))
            if self.rtt_s:
                asyncio.get_running_loop().call_later(self.rtt_s, self.write, head + body)
            else:
                self.write(head + body)

    def accept(self, path: bytes, request: bytearray) -> int:
        content: bytes | bytearray = request
        if path.startswith(b"/v2/") and (data := SES_DATA.search(request)):
            content = binascii.a2b_base64(request[data.end() : data.end() + HEAD_BYTES])
        numbers = [int(number) for number in SEQ.findall(content)]
        for number in numbers or [None]:
            self.stats.accept(number, len(request) // max(len(numbers), 1))
        return len(numbers)

    def write(self, reply: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(reply)


async def serve(rtt_s: float) -> None:
    stats = Stats()

    def report(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(stats.report().encode())
        writer.close()

    api = await asyncio.get_running_loop().create_server(lambda: Connection(stats, rtt_s), "127.0.0.1", 0, backlog=1024)
    control = await asyncio.start_server(report, "127.0.0.1", 0)
    print(*(server.sockets[0].getsockname()[1] for server in (api, control)), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", action="store_true", help="is what chooses this sink")
    parser.add_argument("--rtt-ms", type=float, default=0)
    uvloop.run(serve(parser.parse_args().rtt_ms / 1000))
