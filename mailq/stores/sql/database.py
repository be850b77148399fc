"""What the SQL store needs from a database."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from mailq.stores.sql.app_connection import AppConnection

T = TypeVar("T")
Row = tuple[Any, ...]
Names = tuple[str, ...]


class Session(Protocol):
    """Runs statements. Among values, `bytes` is text in UTF-8 and `memoryview` is binary.

    A write returns how many rows it changed if asked to `count`. Otherwise it may travel with the next statement.
    """

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Run a query that has a `?` for each value."""

    def insert(self, table: str, rows: Sequence[Row], count: bool = False) -> int:
        """Add whole rows, but for those that a unique index refuses."""

    def update(self, table: str, columns: Names, keys: Names, rows: Sequence[Row], count: bool = False) -> int:
        """Each row is the columns' new values, then those that the keys must have. The first key is the primary."""

    def assign(self, columns: Names, values: Row, ids: Sequence[str]) -> None:
        """Give all these jobs the same values."""

    def delete(self, table: str, keys: Names, rows: Sequence[Row], count: bool = False) -> int: ...


class Database(Protocol):
    @property
    def where(self) -> str: ...

    def now(self) -> int: ...

    def read(self, work: Callable[[Session], T]) -> T: ...

    def write(self, work: Callable[[Session], T], *, durable: bool, repeatable: bool = True) -> T:
        """Run `work` in one transaction, again from the start if the database says to.

        If it is `repeatable`, also again when the answer to its commit was lost. And then an update or a delete that is
        to `count` may report all its rows without waiting to hear: if that proves wrong, `work` is run again.
        """

    def join(self, caller: AppConnection) -> Session | None:
        """A session in the caller's transaction, which must be on this database. None if it has no transaction."""

    def notify(self) -> None:
        """Tell waiting workers that there is work."""

    def wait(self, seconds: float) -> None: ...

    def wake(self) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...


def groups(items: Sequence[T]) -> Iterator[tuple[str, Sequence[T]]]:
    """The items in groups small enough for one IN list, each with its question marks."""
    for start in range(0, len(items), 500):
        group = items[start : start + 500]
        yield ",".join("?" * len(group)), group


def select_in(db: Session, sql: str, items: Sequence[str]) -> list[Row]:
    """The rows of a query that has `{}` for the list of items."""
    return [row for marks, group in groups(items) for row in db.rows(sql.format(marks), group)]


def equal(names: Names, separator: str = " AND ") -> str:
    return separator.join([f"{name} = ?" for name in names])
