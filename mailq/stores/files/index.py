"""A sorted set of strings on disk, in pages, so that no use of it reads more than a little. Needs the lock."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from mailq.jobs.record import new_token
from mailq.stores.files.folder import Folder

PAGE_BYTES = 32 << 10
_PERSONAL = ("key\n", "tag\n", "value\n")  # once removed, these leave no trace in a page or a start
_START = 32  # bytes of contents.json that hold its edition

_encoder = msgspec.json.Encoder()
_lines = msgspec.json.Decoder(str | tuple[str])


class BrokenIndex(OSError):
    """A part of the index is missing or unreadable."""


class Contents(msgspec.Struct):
    """Page `pages[n]` holds the entries from `starts[n]` up to the next start."""

    edition: str  # comes first and is new at every write, so that the file's start tells whether to read on
    starts: tuple[str, ...]
    pages: tuple[str, ...]


class Index:
    """A page is a log in JSON lines: a string adds that entry, and a list of one string strikes it out."""

    def __init__(self, folder: Folder, part: str) -> None:
        self._folder, self._part = folder, part
        self._start, self._parsed = b"", Contents("", (), ())

    def create(self, starts: Iterable[str]) -> None:
        """With a page for each kind of entry, so that the busy kinds don't rewrite the others."""
        starts = ("", *sorted(starts))
        self._publish(starts, tuple(self._new_page([]) for _ in starts))

    def some(self, low: str, high: str, *, reverse: bool = False) -> list[str]:
        """The first entries from `low` up to but not `high`, or the last. Empty only if there are none."""
        contents = self._contents()
        pages = contents.pages[bisect_right(contents.starts, low) - 1 : bisect_left(contents.starts, high)]
        for page in reversed(pages) if reverse else pages:
            entries = self._read(page)
            if found := entries[bisect_left(entries, low) : bisect_left(entries, high)]:
                return found[::-1] if reverse else found
        return []

    def add(self, entries: Iterable[str]) -> None:
        for page, new in self._by_page(entries).items():
            if self._append(page, new) > PAGE_BYTES:
                self._split(page)

    def remove(self, entries: Iterable[str]) -> None:
        for page, unwanted in self._by_page(entries).items():
            held, gone = self._read(page), set(unwanted)
            kept = [entry for entry in held if entry not in gone]
            start = self._parsed.starts[self._parsed.pages.index(page)]
            personal = unwanted[0].startswith(_PERSONAL)
            if not kept and "\n" in start:  # made by a split; the page before takes over its range
                self._replace(page, [], [])
            elif len(kept) == len(held):
                continue
            # Striking out needs no flush, which keeps claims quick on a slow disk.
            elif personal or self._append(page, [[entry] for entry in unwanted]) > 2 * PAGE_BYTES:
                self._folder.write(f"{self._part}/{page}", _encoder.encode_lines(kept))
                if personal and "\n" in start and not kept[0].startswith(start):
                    self._replace(page, [_between(start, kept[0])], [page])

    def _append(self, page: str, lines: Sequence[object]) -> int:
        try:
            return self._folder.append(f"{self._part}/{page}", _encoder.encode_lines(lines))
        except FileNotFoundError as error:
            raise BrokenIndex(f"{self._part}/{page} is missing") from error

    def _split(self, page: str) -> None:
        entries = self._read(page)
        count = len(_encoder.encode_lines(entries)) * 2 // PAGE_BYTES or 1
        size = -(-len(entries) // count)
        starts = [self._parsed.starts[self._parsed.pages.index(page)]]
        starts += [_between(entries[at - 1], entries[at]) for at in range(size, len(entries), size)]
        self._replace(page, starts, [self._new_page(entries[at : at + size]) for at in range(0, len(entries), size)])

    def _replace(self, page: str, new_starts: list[str], new_pages: list[str]) -> None:
        starts, pages = self._parsed.starts, self._parsed.pages
        at = pages.index(page)
        self._publish((*starts[:at], *new_starts, *starts[at + 1 :]), (*pages[:at], *new_pages, *pages[at + 1 :]))
        if page not in new_pages:
            self._folder.remove(f"{self._part}/{page}")

    def _new_page(self, entries: list[str]) -> str:
        page = f"{new_token()}.jsonl"
        self._folder.write(f"{self._part}/{page}", _encoder.encode_lines(entries))
        return page

    def _publish(self, starts: tuple[str, ...], pages: tuple[str, ...]) -> None:
        contents = Contents(new_token(), starts, pages)
        self._folder.sync()  # the pages, before what names them
        self._folder.write(f"{self._part}/contents.json", raw := _encoder.encode(contents))
        self._folder.sync()
        self._start, self._parsed = raw[:_START], contents

    def _by_page(self, entries: Iterable[str]) -> dict[str, list[str]]:
        groups, contents = defaultdict(list), None
        for entry in entries:
            contents = contents or self._contents()
            groups[contents.pages[bisect_right(contents.starts, entry) - 1]].append(entry)
        return groups

    def _contents(self) -> Contents:
        name = f"{self._part}/contents.json"
        if not self._start or self._folder.read(name, _START) != self._start:
            try:
                raw = self._folder.read(name) or b""
                self._parsed, self._start = msgspec.json.decode(raw, type=Contents), raw[:_START]
            except ValueError as error:
                raise BrokenIndex(f"{name} is missing or damaged") from error
        return self._parsed

    def _read(self, page: str) -> list[str]:
        try:
            if (raw := self._folder.read(f"{self._part}/{page}")) is not None:
                return _parse(raw)
        except ValueError:
            pass
        raise BrokenIndex(f"{self._part}/{page} is missing or damaged")


@lru_cache(maxsize=16)
def _parse(raw: bytes) -> list[str]:
    entries: dict[str, None] = {}
    for line in _lines.decode_lines(raw):
        if isinstance(line, str):
            entries[line] = None
        else:
            entries.pop(line[0], None)
    return sorted(entries)


def _between(left: str, right: str) -> str:
    """The shortest start that parts two entries."""
    shared = next((n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), len(left))
    return right[: shared + 1]
