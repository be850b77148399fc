"""The `outbox` fixture. pytest imports this in every run where mailq is installed, so it imports little itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mailq.testing import Outbox


@pytest.fixture
def outbox() -> Iterator[Outbox]:
    """Catches mail and jobs. Nothing leaves the process, and the real store is untouched."""
    from mailq.testing import capture

    with capture() as caught:
        yield caught
