"""What callers get while things die. The models are tiny stand-ins: this tests the runtime."""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from threading import Timer

from tests.streams import redis_setups, storms
from tests.streams.deployed import deployed
from tests.support.servers import RedisServer, eventually

from benchmarks import traffic


def queries(
    folder, *, fast=10_000, reranked=300, seed=1, every=1.0, lanes=1, program="redis-server"
):
    """a random worker is killed or frozen every few seconds; several lanes run on a Cluster"""
    with ExitStack() as running:
        if lanes > 1:
            url = redis_setups.url_of(running.enter_context(redis_setups.cluster(folder, program)))
        else:
            url = running.enter_context(RedisServer(folder / "redis", program=program)).url
        settings = storms.TOPOLOGY | {"streams.lanes": lanes}
        deployment = running.enter_context(traffic.with_handbook(folder, settings, url))
        return storms.query_storm(deployment, fast, reranked, seed, every)


def documents(folder, *, count=2_000, seed=1, every=1.5, program="redis-server"):
    """the same for document events, with Redis killed too"""
    with (
        RedisServer(folder / "redis", "--appendonly", "yes", program=program) as server,
        deployed(folder, storms.TOPOLOGY, server.url) as deployment,
    ):
        return storms.document_storm(deployment, server, count, seed, every, pause=0.1)


def rerank_gone(folder, *, rate=50, seconds=15, deadline=1_000):
    """every rerank worker is killed, and none is started again"""
    settings = storms.TOPOLOGY | {"workers.rerank.replicas": 0}
    with traffic.with_handbook(folder, settings) as deployment, ExitStack() as running:
        pool = [running.enter_context(deployment.cli.start("worker", "rerank")) for _ in range(2)]
        for worker in pool:
            running.callback(worker.kill)
        eventually(lambda: _ready(deployment, "rerank") == len(pool), 60)
        Timer(2, lambda: [worker.kill() for worker in pool]).start()
        answers = traffic.open_loop(deployment.url, [(rate, seconds)], deadline_ms=deadline)
        deployment.assert_clean()
    after = [each for each in answers if each.sent >= 2]
    return {
        "statuses after the kill": Counter(each.status for each in after),
        "share within the deadline plus 100 ms": sum(a.ms <= deadline + 100 for a in after)
        / len(after),
        "slowest ms": round(max(each.ms for each in after)),
    }


def restart(folder, *, program="redis-server"):
    """Redis is killed under load and started a second later, with its data and without"""
    report = {}
    for name, keeps_data in (("with its data", "yes"), ("without its data", "no")):
        with RedisServer(folder / name, "--appendonly", keeps_data, program=program) as server:
            report[name] = _ride_out(folder / f"up {name}", server.url, partial(_restart, server))
    return report


def failover(folder, *, program="redis-server"):
    """the primary is killed under load; Sentinel takes it for dead after a second"""
    with redis_setups.sentinel(folder, program) as (url, primary, _, _):
        return _ride_out(folder, url, primary.stop)


def _restart(server):
    server.stop()
    time.sleep(1)
    server.start()


def _ride_out(folder, url, trouble):
    with traffic.with_handbook(folder, storms.TOPOLOGY, url) as deployment:
        workers = deployment.pids()
        Timer(2, trouble).start()
        answers = traffic.open_loop(url, [(50, 14)])
        deployment.assert_clean()
        restarted = len(deployment.pids() - workers)
    resumed = min(each.answered for each in answers if each.sent > 2.1 and each.status == "ok")
    return {
        "seconds from the kill to the next ok": round(resumed - 2, 2),
        "statuses": Counter(each.status for each in answers),
        "slowest ms": round(max(each.ms for each in answers)),
        "workers restarted": restarted,
    }


def _ready(deployment, part):
    return sum(beat.ready for beat in deployment.monitor.workers() if beat.part == part)


if __name__ == "__main__":
    traffic.main(__doc__, [queries, documents, rerank_gone, restart, failover])
