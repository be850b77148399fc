"""The forms in which people write values."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b?", re.IGNORECASE)


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _items(value: Any) -> Any:
    if isinstance(value, (int, float)):
        return [value]
    return re.findall(r"[^\s,;\[\]]+", value) if isinstance(value, str) else value


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := _SIZE.fullmatch(value.strip())):
        raise ValueError("write it like 50MB")
    return round(float(match[1]) * 1024 ** " kmg".index((match[2] or " ").lower()))


def _mode(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"(0o?)?[0-7]{3}", value.strip()):
        value = int(value, 8)
    if not isinstance(value, int) or value & 0o600 != 0o600 or value > 0o777:
        raise ValueError("write it in octal, like 0600 or 0660")
    return value


Word = BeforeValidator(_word)
Seconds = Annotated[float, Field(gt=0, le=366 * 86400, allow_inf_nan=False)]
Wait = Annotated[float, Field(ge=0, le=366 * 86400, allow_inf_nan=False)]
Waits = Annotated[tuple[Wait, ...], NoDecode, BeforeValidator(_items), Field(min_length=1)]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_items)]
Count = Annotated[int, Field(ge=1, le=10_000)]
Size = Annotated[int, BeforeValidator(_size), Field(gt=0)]
FileMode = Annotated[int, BeforeValidator(_mode)]
