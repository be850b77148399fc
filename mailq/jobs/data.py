"""Job data and results as JSON. What would not come back the same is refused."""

from __future__ import annotations

import math
from typing import Any

import msgspec

from mailq.errors import InvalidJob

MAX_BYTES = 16 << 20
MAX_DEPTH = 100

_ALWAYS_FIT = frozenset([int, bool, type(None)])
_ANY = msgspec.json.Decoder()


class UnfitData(Exception):
    """What is stored can't be handed to the job. No later attempt would do better."""


def dump_data(data: object, what: str = "data") -> bytes:
    _check(data, what, 0, MAX_BYTES)
    try:
        return within_limit(msgspec.json.encode(data), what)
    except InvalidJob:
        raise
    except ValueError:  # an integer of thousands of digits
        raise InvalidJob(f"{what} holds a number that is too long for JSON; pass it as a string") from None


def load_data(payload: bytes, decoder: msgspec.json.Decoder[Any] = _ANY) -> Any:
    try:
        return decoder.decode(payload)
    except msgspec.ValidationError as error:
        raise UnfitData(f"its stored data no longer fits its class: {error}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UnfitData(f"its stored data is unreadable: {error}") from None


def within_limit(payload: bytes, what: str) -> bytes:
    if len(payload) > MAX_BYTES:
        raise _too_large(what)
    return payload


def _too_large(what: str) -> InvalidJob:
    return InvalidJob(f"{what} is over {MAX_BYTES >> 20} MB as JSON; store it elsewhere and pass a reference")


def _check(value: Any, path: str, depth: int, room: int) -> int:
    """Returns the room that is left, at most, so that data far too large is refused before it is all walked."""
    if depth > MAX_DEPTH:
        raise InvalidJob(f"{path[:60]}... is nested over {MAX_DEPTH} deep, or holds itself")
    kind = type(value)
    if kind is str:
        room -= len(value)
        if not value.isascii() and len(value.encode(errors="ignore").decode()) != len(value):
            raise InvalidJob(f"{path} holds a lone surrogate, which is not text")
    elif kind is float:
        if not math.isfinite(value):
            raise InvalidJob(f"{path} is {value}, which JSON can't hold")
    elif isinstance(value, dict):
        for name, item in value.items():
            if type(name) is not str:
                raise InvalidJob(f"{path} has a key of type {type(name).__name__}; JSON keys are strings")
            room = _check(name, path, depth, room - 2)
            if type(item) not in _ALWAYS_FIT:
                room = _check(item, f"{path}.{name}", depth + 1, room)
    elif kind is list or kind is tuple:
        room -= 2 * len(value)
        if room >= 0 and not _ALWAYS_FIT.issuperset(map(type, value)):
            for index, item in enumerate(value):
                room = _check(item, f"{path}[{index}]", depth + 1, room)
    elif kind not in _ALWAYS_FIT:
        raise InvalidJob(f"{path} is a {kind.__name__}, which is not JSON; pass an id or a string instead")
    if room < 0:
        raise _too_large(path.partition(".")[0].partition("[")[0])
    return room
