"""What a worker and its child say to each other: MessagePack, each message after its length."""

from __future__ import annotations

import msgspec

from mailq.jobs.definition import Call
from mailq.jobs.outcome import Outcome

HEADER = 4

requests = msgspec.msgpack.Decoder(tuple[str, Call])  # the job's name, and its call
answers = msgspec.msgpack.Decoder(Outcome)  # the first says whether the child has started


def frame(message: tuple[str, Call] | Outcome) -> bytes:
    body = msgspec.msgpack.encode(message)
    return len(body).to_bytes(HEADER) + body
