"""How soon an upsert is searchable, and whether a delete or a revocation ever fails to hold.

    python -m benchmarks.freshness [--queries 10000] [--store-url URL]

Runs `evitrail up` with two replicas of each index and of ingest, while other documents are updated
without a break.
"""

import argparse
import itertools
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
from tests.support.commands import Evitrail
from tests.support.servers import eventually

from benchmarks import synthetic
from benchmarks.scale import report
from evitrail import Client
from evitrail.connection import connect
from evitrail_workers.streams.lane_monitor import LaneMonitor

REPLICAS = {f"workers.{name}.replicas": 2 for name in ("lexical", "dense", "ingest")}
CHUNKS, QUERIES_A_ROUND, REPLICA_CHECKS = 10_000, 50, 30
QUERY = {"profile": "fast", "principals": ["staff"], "explain": True, "deadline_ms": 60_000}
# In the id, source and metadata of the documents that are taken away, and in no query.
SECRET = "xyzzy"


def update_until(done, trail):
    """Rewrites the corpus's documents one at a time, and gives their number."""
    ids = itertools.cycle([document["id"] for document in synthetic.documents(CHUNKS)])
    for count, document in enumerate(synthetic.documents(10**9, start=CHUNKS)):
        if done.is_set():
            return count
        trail.ingest(document | {"id": next(ids)})
    raise AssertionError


def one_round(trail, number, text, counts):
    """Stores a document, finds it, takes it away and looks again. Gives the time to find it.

    Its text is the query, so both retrievers must rank it first once they have it.
    """
    id, text = f"{SECRET}-{number}", f"{text} marker{number}"
    document = {"id": id, "text": text, "source": SECRET, "metadata": {"note": SECRET}}
    trail.ingest(document | {"acl": ["staff"]})
    stored_at, found_after = time.perf_counter(), []
    # Idle replicas take turns, so these reach both of each kind.
    for _ in range(4):
        hits = [
            hit
            for found in trail.ask(text, **QUERY).evidence
            if found.doc_id == id
            for hit in found.found_by
        ]
        counts["missed_after_upsert"] += {hit.retriever for hit in hits} != {"lexical", "dense"}
        found_after.append(time.perf_counter() - stored_at)
    if number % 2:
        trail.delete(id)
    else:
        trail.ingest([{"id": id, "acl": ["board"]}])
        trail.ingest(document | {"text": f"{text} {SECRET}"})
    for result in trail.send_all([{"text": text, **QUERY}] * QUERIES_A_ROUND):
        counts["queries"] += 1
        counts["not_ok"] += result.status != "ok"
        counts["leaks"] += SECRET.encode() in msgspec.json.encode(result)
    return found_after[0], found_after[-1]


def until_every_replica_reports(trail, monitor, number):
    """With no query to hurry them. It includes the wait for each replica's next heartbeat."""
    [receipt] = trail.ingest({"id": f"idle-{number}", "text": "nobody asks"})
    stored_at = time.perf_counter()

    def are_level():
        revisions = [
            beat.revision for beat in monitor.workers() if beat.part in ("lexical", "dense")
        ]
        return len(revisions) == 4 and min(revisions) >= receipt.revision

    eventually(are_level)
    return time.perf_counter() - stored_at


def measure(url, queries):
    counts, done = Counter(), threading.Event()
    with Client(url) as trail, ThreadPoolExecutor() as pool:
        updates = pool.submit(update_until, done, trail)
        try:
            texts = synthetic.queries(queries // QUERIES_A_ROUND)
            first, fourth = np.array(
                [one_round(trail, *each, counts) for each in enumerate(texts)]
            ).T
        finally:
            done.set()
        report(**counts, updates=updates.result())
        monitor = LaneMonitor(connect(url), "evitrail")
        idle = [until_every_replica_reports(trail, monitor, n) for n in range(REPLICA_CHECKS)]
    for name, seconds in (("first_answer", first), ("fourth_answer", fourth), ("heartbeats", idle)):
        report(receipt_to=name, p50_ms=np.median(seconds) * 1000, max_ms=max(seconds) * 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--store-url", help="of an empty store; default: SQLite")
    arguments = parser.parse_args()
    environment = {"EVITRAIL_STORE_URL": arguments.store_url} if arguments.store_url else {}
    with tempfile.TemporaryDirectory() as folder:
        cli = Evitrail(Path(folder), synthetic.SETTINGS | REPLICAS, **environment)
        synthetic.build(cli.home, CHUNKS, store_url=arguments.store_url)
        with cli.up():
            measure(cli.redis_url, arguments.queries)


if __name__ == "__main__":
    main()
