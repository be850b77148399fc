"""Job data and results as JSON. What would not come back the same is refused."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import msgspec

from mailq.errors import InvalidJob
from mailq.strings import encode_as_plain, plain

MAX_BYTES = 16 << 20
MAX_DEPTH = 100

_ALWAYS_FIT = frozenset([int, bool, type(None)])
_ANY = msgspec.json.Decoder()

encode = msgspec.json.Encoder(enc_hook=encode_as_plain).encode


class UnfitData(Exception):
    """What is stored can't be handed to the job. No later attempt would do better."""


def dump_data(data: object, what: str = "data") -> bytes:
    try:
        if _check([(what, data)], True, 0, MAX_BYTES) < 0:
            raise _too_large(what)
    except _Misfit as misfit:
        raise InvalidJob(f"{misfit.path[1:201]} {misfit}") from None
    try:
        return within_limit(encode(data), what)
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


class _Misfit(Exception):
    """Its path is put together on the way out, so that data which fits pays for none."""

    path = ""


def _check(items: Iterable[tuple[Any, Any]], keyed: bool, depth: int, room: int) -> int:
    """Returns the room that is left, at most, so that data far too large is refused before it is all walked."""
    for name, value in items:
        if keyed and (not isinstance(name, str) or not (name.isascii() or _is_text(name))):
            if isinstance(name, str):
                raise _Misfit("holds a lone surrogate, which is not text")
            raise _Misfit(f"has a key of type {type(name).__name__}; JSON keys are strings")
        kind = type(value)
        try:
            if isinstance(value, str):
                room -= len(value)
                if not (value.isascii() or _is_text(value)):
                    raise _Misfit("holds a lone surrogate, which is not text")
            elif kind is float:
                if not math.isfinite(value):
                    raise _Misfit(f"is {value}, which JSON can't hold")
            elif kind not in _ALWAYS_FIT:
                room = _check_container(value, depth, room)
        except _Misfit as misfit:
            misfit.path = (f".{name}" if keyed else f"[{name}]") + misfit.path
            raise
        if room < 0:
            break
    return room


def _check_container(value: Any, depth: int, room: int) -> int:
    if depth >= MAX_DEPTH:
        raise _Misfit(f"is nested over {MAX_DEPTH} deep, or holds itself")
    if isinstance(value, dict):
        return _check(value.items(), True, depth + 1, room - 4 * len(value))
    if type(value) not in (list, tuple):
        if isinstance(text := plain(value), str):  # a lazy translation
            return room - len(text)
        raise _Misfit(f"is a {type(value).__name__}, which is not JSON; pass an id or a string instead")
    room -= 2 * len(value)
    return (
        room
        if room < 0 or _ALWAYS_FIT.issuperset(map(type, value))
        else _check(enumerate(value), False, depth + 1, room)
    )


def _is_text(text: str) -> bool:
    return len(text.encode(errors="ignore").decode()) == len(text)
