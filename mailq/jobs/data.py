"""Job data and results as JSON. What would not come back the same is refused."""

from __future__ import annotations

import math
from typing import Any

import msgspec

from mailq.errors import InvalidJob

MAX_BYTES = 16 << 20
MAX_DEPTH = 100

_ANY = msgspec.json.Decoder()


class UnfitData(Exception):
    """What is stored can't be handed to the job. No later attempt would do better."""


def dump_data(data: object, what: str = "data") -> bytes:
    _check(data, what, 0)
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
        raise InvalidJob(f"{what} is over {MAX_BYTES >> 20} MB as JSON; store it elsewhere and pass a reference")
    return payload


def _check(value: object, path: str, depth: int) -> None:
    if value is None or type(value) in (int, bool):
        return
    if depth > MAX_DEPTH:
        raise InvalidJob(f"{path[:60]}... is nested over {MAX_DEPTH} deep, or holds itself")
    if type(value) is str:
        if not value.isascii() and len(value.encode(errors="ignore").decode()) != len(value):
            raise InvalidJob(f"{path} holds a lone surrogate, which is not text")
    elif type(value) is float:
        if not math.isfinite(value):
            raise InvalidJob(f"{path} is {value}, which JSON can't hold")
    elif isinstance(value, dict):
        for name, item in value.items():
            if type(name) is not str:
                raise InvalidJob(f"{path} has a key of type {type(name).__name__}; JSON keys are strings")
            _check(name, path, depth)
            _check(item, f"{path}.{name}", depth + 1)
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):  # type: ignore[arg-type]
            _check(item, f"{path}[{index}]", depth + 1)
    else:
        raise InvalidJob(f"{path} is a {type(value).__name__}, which is not JSON; pass an id or a string instead")
