"""What each operation costs on a server, counted on the wire. docs/performance.md publishes these counts."""

import socket
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from mailq.jobs.store import Swap
from mailq.stores import open_store
from mailq.testing.store_contract import claim, job

COUNTS = {
    "postgres": {"add": 1, "add with a key": 1, "add 100": 1, "claim": 1, "results": 1, "poll": 1, "swap": 2},
    "mysql": {"add": 1, "add with a key": 1, "add 100": 2, "claim": 3, "results": 1, "poll": 2, "swap": 2},
    "redis": {"add": 1, "add with a key": 1, "add 100": 1, "claim": 1, "results": 1, "poll": 1, "swap": 1},
}


class CountingProxy:
    """Counts how often the client speaks after the server has."""

    def __init__(self, port):
        self.trips, self._answered, self._target = 0, True, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.close = self._listener.getsockname()[1], self._listener.close
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with self._listener.accept()[0] as client, socket.create_connection(("127.0.0.1", self._target)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=[server, client, True], daemon=True).start()
            self._pump(client, server, False)

    def _pump(self, source, target, is_answer):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.trips += self._answered and not is_answer
                self._answered = is_answer
                target.sendall(data)


@pytest.mark.parametrize("kind", COUNTS)
def test_round_trips(request, site, kind):
    url = request.getfixturevalue(f"{kind}_url")
    proxy = CountingProxy(port := urlsplit(url).port)
    counts = {name: [] for name in COUNTS[kind]}

    def count(name, operation, *arguments, **options):
        before = proxy.trips
        result = operation(*arguments, **options)
        counts[name].append(proxy.trips - before)
        return result

    with closing(proxy), closing(open_store(url.replace(f":{port}", f":{proxy.port}"), site.home, 0o600)) as store:
        for turn in range(4):  # the least counts: the first call connects, and now and then one reads the clock
            count("add", store.add, [job(tags=("a", "b"))], {})
            count("add with a key", store.add, [job(key=str(turn))], {})
            count("add 100", store.add, [job() for _ in range(100)], {})
            count("poll", store.lanes)
            results = [replace(one, state="done", ended=n) for n, one in enumerate(count("claim", claim, store, 20))]
            count("results", store.update, [replace(results.pop(), state="waiting"), *results], "t", durable=False)
            count("swap", store.swap, [Swap(str(turn), None, "1")])
    assert {name: min(trips) for name, trips in counts.items()} == COUNTS[kind]
