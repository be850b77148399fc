"""The `outbox` fixture, and the guard against tests that lack it.

pytest imports this in every run where mailq is installed, so it imports little itself.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from mailq.runtime.guard import Guard, guards

if TYPE_CHECKING:
    from mailq.testing import Outbox

LIVE = "mailq_live"

_GUARD, _MARKED = pytest.StashKey[Guard](), pytest.StashKey[bool]()


@pytest.fixture
def outbox() -> Iterator[Outbox]:
    """Catches mail and jobs. Nothing leaves the process, and the real store is untouched."""
    from mailq.testing import capture

    with capture() as caught:
        yield caught


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(LIVE, "let every test reach mailq's real relays and store", type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start_guard(early_config)  # a conftest.py may import the app, and so run its code


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{LIVE}: let this test reach mailq's real relays and store")
    guard = _start_guard(config)
    if base := config.getoption("basetemp", None):
        guard.temporary_folders.append(Path(base).resolve())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    item.config.stash[_MARKED] = item.get_closest_marker(LIVE) is not None
    try:
        return (yield)
    finally:
        item.config.stash[_MARKED] = False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    unraised = item.config.stash[_GUARD].unraised
    try:
        return (yield)
    finally:
        if unraised:
            reason, unraised[:] = unraised[0], []
            pytest.fail(reason, pytrace=False)


pytest_runtest_teardown = pytest_runtest_call


def _start_guard(config: pytest.Config) -> Guard:
    if _GUARD not in config.stash:
        folders = [Path(tempfile.gettempdir()).resolve()]
        guard = Guard(os.getpid(), lambda: config.stash.get(_MARKED, False) or config.getini(LIVE), folders, [])
        guards.append(config.stash.setdefault(_GUARD, guard))
        config.add_cleanup(lambda: guards.remove(guard))
    return config.stash[_GUARD]
