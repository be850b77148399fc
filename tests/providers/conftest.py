import pytest

import mailq
from tests.support.smtp import ScriptedServer


@pytest.fixture
def closing():
    """Returns what it is given, and closes it after the test."""
    opened = []
    yield lambda thing: opened.append(thing) or thing
    mailq.configure()
    for thing in opened:
        thing.close()


@pytest.fixture
def relay(site, closing):
    """Makes a scripted server, and gives it to the site under that name."""

    def make(name, script=None):
        server = closing(ScriptedServer(script))
        site.set(**{f"MAIL_{name.upper()}_HOST": "127.0.0.1", f"MAIL_{name.upper()}_PORT": server.port})
        return server

    return make
