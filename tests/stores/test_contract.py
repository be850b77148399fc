"""Every built-in store, and one from outside the package, passes the conformance suite."""

import pytest

from mailq import ConfigError, Mail, Queue, stores
from mailq.testing.store_contract import StoreContract


class TestBuiltIn(StoreContract):
    @pytest.fixture
    def open_store(self, store_url, site):
        return lambda: stores.open_store(store_url, site.home, 0o600)


OUTSIDE = """
    from pathlib import Path
    from mailq.stores import open_store

    def Outside(url):
        return open_store("sqlite:///" + url.partition("://")[2], Path.cwd(), 0o600)
"""


@pytest.mark.parametrize("scheme", ["outside_store:Outside", "outside"])
def test_a_store_comes_from_a_class_or_an_entry_point(site, smtp, monkeypatch, scheme):
    site.write("outside_store.py", OUTSIDE)
    site.write("outside-1.dist-info/METADATA", "Name: outside\nVersion: 1\n")
    site.write("outside-1.dist-info/entry_points.txt", "[mailq.stores]\noutside = outside_store:Outside\n")
    monkeypatch.syspath_prepend(site.home)
    site.set(QUEUE_URL=f"{scheme}://outside.db")
    Mail.to("ann@example.org").text("Hello").queue()
    site.run("worker", "--drain")
    assert smtp.recipients == ["ann@example.org"]
    assert (site.home / "outside.db").exists()


def test_a_store_that_cannot_be_loaded_is_named(site):
    site.set(QUEUE_URL="nowhere:Store://secret")
    with pytest.raises(ConfigError, match="can't load nowhere:Store: No module"):
        Queue.pending_count()
