"""A dataclass as a job's data. It is read back at once, so that what would change on the way is refused."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from typing import Any

import msgspec

from mailq.errors import InvalidJob
from mailq.jobs.data import MAX_DEPTH, encode, within_limit
from mailq.strings import plain

_UNENCODABLE = (TypeError, ValueError, RecursionError, msgspec.EncodeError)


@lru_cache(maxsize=1024)
def decoder_for(kind: type) -> msgspec.json.Decoder[Any]:
    try:
        return msgspec.json.Decoder(kind)
    except (TypeError, NameError) as error:
        raise InvalidJob(f"the fields of {kind.__name__} can't be read back from JSON: {error}") from None


def dump_object(job: object) -> bytes:
    kind: type = type(job)
    name, decoder = kind.__name__, decoder_for(kind)
    try:
        payload = encode(job)
    except _UNENCODABLE:
        raise _culprit(job, name, 0) from None
    try:
        _compare(job, decoder.decode(within_limit(payload, name)), name, 0)
    except msgspec.ValidationError as error:
        raise InvalidJob(f"{name} would not come back the same: {error}".replace("`$", f"`{name}", 1)) from None
    except RecursionError:
        raise _too_deep(name) from None
    return payload


def _parts(value: Any) -> dict[str, Any] | None:
    """What a container holds, by the step that leads to each part."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f".{field.name}": getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {f"[{plain(key)!r}]": item for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return {f"[{index}]": item for index, item in enumerate(value)}
    return None


def _culprit(value: object, path: str, depth: int) -> InvalidJob:
    if depth > MAX_DEPTH:
        return _too_deep(path)
    for step, part in (_parts(value) or {}).items():
        try:
            encode(part)
        except _UNENCODABLE:
            return _culprit(part, path + step, depth + 1)
    if isinstance(value, str):
        return InvalidJob(f"{path} holds a lone surrogate, which is not text")
    return InvalidJob(f"{path} is a {type(value).__name__}, which JSON can't hold; pass an id or a string instead")


def _compare(sent: object, back: object, path: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(path)
    parts, parts_back = _parts(sent), _parts(back)
    if parts is None or parts_back is None:
        if sent == back:
            return
    elif parts.keys() == parts_back.keys() and (type(sent) is type(back) or not dataclasses.is_dataclass(sent)):
        for step, part in parts.items():
            _compare(part, parts_back[step], path + step, depth + 1)
        return
    raise InvalidJob(
        f"{path} is a {type(sent).__name__} that would not come back the same from JSON;"
        " annotate the field with its exact type, or pass an id or a string instead"
    )


def _too_deep(path: str) -> InvalidJob:
    return InvalidJob(f"{path[:60]}... is nested over {MAX_DEPTH} deep, or holds itself")
