"""Method chaining: a chain can start at the class, and a dropped step warns."""

from __future__ import annotations

import opcode
import sys
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
S = TypeVar("S")

_POP_TOP = opcode.opmap["POP_TOP"]
_CALLS = {code for name, code in opcode.opmap.items() if name.startswith("CALL")}


class step(Generic[S, P]):
    """A method that, called on the class, starts from an empty instance."""

    def __init__(self, method: Callable[Concatenate[S, P], S]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, instance: S | None, owner: type[Any]) -> Callable[P, S]:
        return MethodType(self._method, owner() if instance is None else instance)


def warn_if_dropped() -> None:
    """For `__del__`: warn if the object is going because a statement threw it away, not just its variable."""
    try:
        frame = sys._getframe(2)
    except (ValueError, AttributeError):  # the interpreter is shutting down
        return
    code, at = frame.f_code.co_code, frame.f_lasti
    # Only straight after a call (0 is a cache entry): a traceback that held the Mail is popped too.
    if code[at] == _POP_TOP and code[:at:2].rstrip(b"\0")[-1] in _CALLS:
        message = "this Mail was never used: each step returns a new Mail, so keep the result, or end with .queue()"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
