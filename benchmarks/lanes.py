"""Lanes on a real Cluster of three primaries, with tiny stand-in models. Linux only."""

import signal
from collections import Counter
from contextlib import contextmanager
from threading import Timer

from tests.streams import redis_setups
from tests.support.models import TINY

from benchmarks import traffic

_STRIKE_AT = 3


def spread(folder, *, lanes=6, callers=32, seconds=15):
    """each primary's share of the work"""
    with _on_cluster(folder, lanes) as (deployment, nodes):
        traffic.closed_loop(deployment.url, callers, 2, profile="fast")
        before = list(map(_counters, nodes))
        answers = traffic.closed_loop(deployment.url, callers, seconds, profile="fast")
        after = list(map(_counters, nodes))
    report = {"statuses": Counter(answer.status for answer in answers)}
    for name in before[0]:
        used = [now[name] - then[name] for then, now in zip(before, after, strict=True)]
        report[f"{name}, as multiples of a third"] = [round(3 * n / sum(used), 3) for n in used]
    return report


def outage(folder, *, lanes=6, rate=40, seconds=12, replicas=0):
    """each primary is killed under load, and one is frozen; `--replicas 1` gives them failover"""
    report = {}
    for lane, kind in ((0, "SIGKILL"), (1, "SIGKILL"), (2, "SIGKILL"), (0, "SIGSTOP")):
        title = f"{kind} for lane {lane}'s primary"
        with _on_cluster(folder / f"{kind}-{lane}", lanes, replicas) as (deployment, nodes):
            port = deployment.monitor.lanes[lane].redis.info()["tcp_port"]
            [node] = [node for node in nodes if node.port == port]
            Timer(_STRIKE_AT, node.process.send_signal, [signal.Signals[kind]]).start()
            answers = traffic.open_loop(deployment.url, [(rate, seconds)], profile="fast")
            lanes_up = len(deployment.monitor.lanes)
        later = [each for each in answers if each.sent > _STRIKE_AT + 0.1]
        resumed = min(each.answered for each in later if each.status == "ok")
        report[title] = {
            "seconds until a new request is ok": round(resumed - _STRIKE_AT, 2),
            "statuses": Counter(each.status for each in answers),
            "slowest ms": round(max(each.ms for each in answers)),
            "lanes up at the end": lanes_up,
        }
    return report


@contextmanager
def _on_cluster(folder, lanes, replicas=0):
    with redis_setups.cluster(folder, replicas=replicas) as nodes:
        url = redis_setups.url_of(nodes)
        with traffic.with_handbook(folder, TINY | {"streams.lanes": lanes}, url) as deployment:
            yield deployment, nodes[:3]


def _counters(node):
    info = node.client.info()
    return {
        "CPU": traffic.cpu_seconds(node.process.pid),
        "commands": info["total_commands_processed"],
        "bytes received": info["total_net_input_bytes"],
    }


if __name__ == "__main__":
    traffic.main(__doc__, [spread, outage])
