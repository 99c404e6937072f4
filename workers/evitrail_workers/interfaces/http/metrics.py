"""`evitrail status` and the collector's totals, for Prometheus."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import Metric

from evitrail.traces import RESULT_STAGE
from evitrail_workers.interfaces.http.usage import Series
from evitrail_workers.streams.monitor import PoolStatus, Status
from evitrail_workers.traces.totals import Histogram, Totals, percentile

MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_STATUSES = ("ok", "degraded", "rejected", "failed")

Samples = Iterable[tuple[dict[str, str], float]]

_POOL_GAUGES: list[tuple[str, str, Callable[[PoolStatus], float | None]]] = [
    ("replicas", "Live workers.", lambda p: p.replicas),
    ("ready", "Workers that have started.", lambda p: p.ready),
    ("backlog", "Entries waiting or being worked on.", lambda p: p.backlog),
    ("oldest_wait_seconds", "The age of the oldest entry.", lambda p: p.oldest_wait_ms / 1000),
    ("cost_seconds", "The time that one entry lately takes.", lambda p: p.cost_ms / 1000),
    ("index_lag", "Revisions by which the slowest index trails the store.", lambda p: p.index_lag),
]


@dataclass
class Snapshot:
    """What could be read now. In process there is no `status`."""

    status: Status | None
    totals: tuple[Mapping[str, Totals], int] | None
    is_reachable: bool
    # This server's responses, by route and status code.
    responses: Mapping[tuple[str, int], int]
    usage: Mapping[Series, int]

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        healthy = self.is_reachable and (self.status is None or self.status.healthy)
        yield _gauge("healthy", "1 while nothing is wrong.", [({}, healthy)])
        counts = [({"route": r, "code": str(c)}, n) for (r, c), n in self.responses.items()]
        yield _counter("http_responses", "Responses of this server.", counts)
        used = [(series._asdict(), count) for series, count in self.usage.items()]
        yield _counter("http_requests", "Requests to all replicas, by key and collection.", used)
        yield from _of_status(self.status) if self.status else ()
        yield from _of_totals(*self.totals) if self.totals else ()


def _of_status(status: Status) -> Iterator[Metric]:
    yield _gauge(
        "in_flight", "Requests that are admitted and unanswered.", [({}, status.in_flight)]
    )
    yield _gauge("dead_letters", "Entries in the dead-letter stream.", [({}, status.dead_letters)])
    yield _gauge("problems", "Problems that `status` lists.", [({}, len(status.problems))])
    for name, meaning, read in _POOL_GAUGES:
        values = [({"pool": pool.name}, read(pool)) for pool in status.pools]
        yield _gauge(f"pool_{name}", meaning, [(at, n) for at, n in values if n is not None])
    slowest = [({"pool": pool.name}, pool.name == status.bottleneck) for pool in status.pools]
    yield _gauge("pool_bottleneck", "1 for the pool that holds the others up.", slowest)


def _of_totals(totals: Mapping[str, Totals], missed: int) -> Iterator[Metric]:
    whole = totals.get(RESULT_STAGE, Totals())
    stages = [({"stage": name}, sums) for name, sums in totals.items() if name != RESULT_STAGE]
    by_status = [({"status": name}, whole.events.get(name, 0)) for name in _STATUSES]
    events = [(at | {"event": name}, n) for at, sums in stages for name, n in sums.events.items()]
    yield _counter("requests", "Finished requests.", by_status)
    yield _counter("missed_spans", "Spans trimmed before they were counted.", [({}, missed)])
    yield _counter("stage_runs", "Runs of a stage.", [(at, t.runs) for at, t in stages])
    yield _counter("stage_items_in", "Items received.", [(at, t.count_in) for at, t in stages])
    yield _counter("stage_items_out", "Items passed on.", [(at, t.count_out) for at, t in stages])
    yield _counter("stage_events", "Runs that were skipped or passed over.", events)
    yield _histogram("request", "From admission to result.", [({}, whole.elapsed)])
    yield _histogram("stage_queued", "The wait for a worker.", [(a, t.queued) for a, t in stages])
    yield _histogram("stage_work", "A stage's own time.", [(a, t.elapsed) for a, t in stages])


def _gauge(name: str, meaning: str, samples: Samples) -> Metric:
    return _metric(name, meaning, "gauge", "", samples)


def _counter(name: str, meaning: str, samples: Samples) -> Metric:
    return _metric(name, meaning, "counter", "_total", samples)


def _metric(name: str, meaning: str, kind: str, suffix: str, samples: Samples) -> Metric:
    metric = Metric(f"evitrail_{name}", meaning, kind)
    for labels, value in samples:
        metric.add_sample(metric.name + suffix, labels, float(value))
    return metric


def _histogram(name: str, meaning: str, series: list[tuple[dict[str, str], Histogram]]) -> Metric:
    metric = Metric(f"evitrail_{name}_seconds", meaning, "histogram")
    for labels, histogram in series:
        counts = [(percentile({at: 1}, 1) / 1000, count) for at, count in histogram.items()]
        for bound in (*map(float, _BOUNDS), float("inf")):
            within = sum(count for seconds, count in counts if seconds <= bound)
            le = "+Inf" if bound == float("inf") else str(bound)
            metric.add_sample(f"{metric.name}_bucket", labels | {"le": le}, within)
        metric.add_sample(f"{metric.name}_count", labels, sum(histogram.values()))
        metric.add_sample(f"{metric.name}_sum", labels, sum(s * count for s, count in counts))
    return metric
