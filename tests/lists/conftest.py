import pytest

from tests.cli.conftest import mailq
from tests.lists.reader import KEY, PUBLIC_URL

__all__ = ["mailq"]


@pytest.fixture(autouse=True)
def _link_settings(site):
    site.set(MAILQ_PUBLIC_URL=PUBLIC_URL, MAILQ_SECRET_KEY=KEY)
