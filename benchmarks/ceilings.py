"""What every request or write passes through, however many workers there are. Linux only.

Both use PostgreSQL with `fsync` on, a BEIR set, and tiny stand-in models.
"""

import json
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import sqlalchemy as sql
from tests.store.postgres import PostgresServer
from tests.streams.deployed import KEYS, deployed
from tests.support.models import TINY
from tests.support.servers import eventually

from benchmarks import traffic
from evitrail_workers import Embedded
from evitrail_workers.store.store import Store


def counter(folder, *, data="", commits=25):
    """how long a commit holds the lock on a collection's counter row"""
    documents = _documents(data)
    report = {}
    with (
        PostgresServer(fsync="on") as server,
        Embedded(TINY, home=folder, store_url=server.new_database()) as trail,
    ):
        trail.ingest(next(documents))
        for size in (1, 64):
            with _timed_commits() as timings:
                for _ in range(commits):
                    receipts = trail.ingest(list(islice(documents, size)))
                    assert {receipt.status for receipt in receipts} == {"stored"}
            held_ms = [ms for ms, _ in timings]
            report[f"{size} new documents at a time"] = {
                "commits": len(timings),
                "held ms, least and median": [round(min(held_ms), 2), round(median(held_ms), 2)],
                "statements while held": median(statements for _, statements in timings),
                "documents/s that the median allows": round(
                    1000 * size * commits / len(timings) / median(held_ms)
                ),
            }
    return report


def collector(folder, *, data="", documents=2_000, requests=1_500):
    """the CPU that a request costs PostgreSQL to answer, and the collector to log"""
    texts = list(islice(cycle(traffic.questions_of(Path(data))), requests))
    report = {}
    for title, kept in (("with the request log", 100_000), ("with totals only", 0)):
        settings = TINY | {"workers.collector.replicas": 0, "traces.keep_requests": kept}
        with (
            PostgresServer(fsync="on") as server,
            deployed(folder / title, settings, EVITRAIL_STORE_URL=server.new_database()) as running,
        ):
            running.client.ingest(islice(_documents(data), documents))
            running.ask_all(texts[:100], 8, profile="fast", record=False)
            before = _cpu_ms(server)
            results = running.ask_all(texts, 8, profile="fast")
            assert {result.status for result in results} == {"ok"}
            answering = (_cpu_ms(server) - before) / requests
            report[title] = {"PostgreSQL ms to answer": round(answering, 3)}
            report[title] |= _logging_costs(running, server, requests)
    return report


def _logging_costs(running, server, requests):
    """The collector meets a backlog, so its batches are full, as they are at its limit."""
    running.redis.rename(KEYS.trace, "backlog")
    running.cli.run("scale", "collector=1")
    [pid] = running.pids("collector")
    size = sum(len(fields[b"data"]) for _, fields in running.redis.xrange("backlog"))
    last = int(running.redis.get(KEYS.sequence))
    before = traffic.cpu_seconds(pid) * 1000, _cpu_ms(server)
    running.redis.rename("backlog", KEYS.trace)
    eventually(lambda: any(beat.collected == last for beat in running.monitor.workers()), 120)
    return {
        "collector ms to log": round((traffic.cpu_seconds(pid) * 1000 - before[0]) / requests, 3),
        "PostgreSQL ms to log": round((_cpu_ms(server) - before[1]) / requests, 3),
        "KB of trace": round(size / requests / 1000, 1),
    }


def _documents(data):
    return map(json.loads, (Path(data) / "corpus.jsonl").read_text().splitlines())


def _cpu_ms(server):
    """Of the server's live processes."""
    pid = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(traffic.cpu_seconds, children)) * 1000


@contextmanager
def _timed_commits():
    """Yields a list of each commit's milliseconds and number of statements."""
    timings = []
    statements = []
    writing = Store.writing

    def count(*_):
        statements.append(None)

    @contextmanager
    def timed(store):
        statements.clear()
        started = time.perf_counter()
        with writing(store) as opened:
            yield opened
        timings.append(((time.perf_counter() - started) * 1000, len(statements)))

    sql.event.listen(sql.Engine, "before_cursor_execute", count)
    with patch.object(Store, "writing", timed):
        yield timings
    sql.event.remove(sql.Engine, "before_cursor_execute", count)


if __name__ == "__main__":
    traffic.main(__doc__, [counter, collector])
