"""What the SQL store needs from a database."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Row = tuple[Any, ...]


class Session(Protocol):
    """Runs statements written with `?` for each value."""

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def many(self, sql: str, rows: Sequence[Row]) -> int:
        """Run a statement once for each row; returns how many rows that changed."""


class Database(Protocol):
    @property
    def where(self) -> str: ...

    def now(self) -> int: ...

    def read(self, work: Callable[[Session], T]) -> T: ...

    def write(self, work: Callable[[Session], T], *, durable: bool) -> T:
        """Run `work` in one transaction, again from the start if the database says to."""

    def ring(self) -> None:
        """Tell waiting workers that there is work."""

    def wait(self, seconds: float) -> None: ...

    def wake(self) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...
