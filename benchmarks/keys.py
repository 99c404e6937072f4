"""Keys on two replicas: `python -m benchmarks.keys`.

Measures how long a removed key goes on working, how many requests a rate limit lets through, and
what a request costs with few keys and with many. The models are tiny, and no query is sent.
"""

import argparse
import http.client
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from tests.interfaces.serving import bearer, keyed, serving
from tests.support.commands import Evitrail

from evitrail_workers.backend.keys import NewKey, hash_of
from evitrail_workers.database import Database
from evitrail_workers.store.keys import KeyStore

_RATE = 50
_RATE_SECONDS = 10


class Replica:
    def __init__(self, server):
        self._connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def status(self, key):
        self._connection.request("GET", "/v1/me", headers=bearer(key))
        response = self._connection.getresponse()
        response.read()
        return response.status

    def milliseconds(self, key):
        started = time.perf_counter()
        assert self.status(key) == 200
        return (time.perf_counter() - started) * 1000


def revocations(first, second, count):
    """Milliseconds from asking one replica to remove a key until the other refuses it."""
    other = Replica(second)
    for _ in range(count):
        key = first.add_key("revoked")
        assert other.status(key) == 200
        time.sleep(random.random() / 5)
        started = time.perf_counter()
        first.call("DELETE", "/v1/keys/revoked")
        while other.status(key) == 200:
            time.sleep(0.002)
        yield (time.perf_counter() - started) * 1000


def admitted(servers):
    key = servers[0].add_key("rated", requests_per_second=_RATE)
    until = time.monotonic() + _RATE_SECONDS

    def flood(replica):
        statuses = []
        while time.monotonic() < until:
            statuses.append(replica.status(key))
        return statuses

    with ThreadPoolExecutor() as pool:
        statuses = [each for some in pool.map(flood, map(Replica, servers)) for each in some]
    return statuses.count(200), len(statuses)


def costs(server, label):
    """Each kind of key takes its turn, so that all meet the same noise."""
    replica = Replica(server)
    keys = {
        "topology": "operator",
        "store": server.add_key(f"plain-{label}"),
        "rated": server.add_key(f"rated-{label}", requests_per_second=1_000_000),
    }
    rounds = [[replica.milliseconds(key) for key in keys.values()] for _ in range(2_000)]
    fresh = [replica.milliseconds(server.add_key(f"new-{label}-{n}")) for n in range(50)]
    medians = map(statistics.median, (*zip(*rounds, strict=True), fresh))
    print(f"| {label} | {' | '.join(f'{median:.2f}' for median in medians)} |")


def fill(cli, count):
    with closing(Database(f"sqlite:///{cli.home / 'store.db'}", durable=False)) as database:
        store = KeyStore(database)
        for number in range(count):
            store.add(f"filler-{number}", hash_of(b"%d" % number), NewKey(name="filler"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=50_000)
    count = parser.parse_args().keys
    random.seed(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cli = Evitrail(folder / "first", keyed())
        stack.enter_context(cli.up())
        beside = Evitrail(folder / "second", keyed(), EVITRAIL_HOME=str(cli.home))
        servers = [stack.enter_context(serving(each)) for each in (cli, beside)]
        print("p50 of `GET /v1/me`, in ms:\n")
        print("| Stored keys | Topology's key | Stored key | With a rate limit | First use |")
        print("|---|---|---|---|---|")
        costs(servers[0], "few")
        fill(cli, count)
        costs(servers[0], count)
        lags = list(revocations(*servers, 30))
        print(f"\nRevoked on the other replica, {len(lags)} times: ", end="")
        print(f"p50 {statistics.median(lags):.0f} ms, at most {max(lags):.0f} ms")
        passed, sent = admitted(servers)
        print(f"A limit of {_RATE} a second let through {passed} of {sent:,} requests ", end="")
        print(
            f"to two replicas in {_RATE_SECONDS} s; with its burst, {_RATE * (_RATE_SECONDS + 2)}"
        )


if __name__ == "__main__":
    main()
