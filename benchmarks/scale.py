"""Build time, query time, recall and a new replica's start, on a generated corpus.

    python -m benchmarks.scale build FOLDER CHUNKS
    python -m benchmarks.scale queries FOLDER
    python -m benchmarks.scale recall FOLDER
    python -m benchmarks.scale replica FOLDER [--empty-disk] [--published URL]

`build` keeps a store that is already there. A million chunks take about 2.5 GB of disk. Needs
Linux, for the memory figures.
"""

import argparse
import json
import multiprocessing
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import sqlalchemy as sql

from benchmarks import synthetic
from evitrail_workers import Embedded
from evitrail_workers.backend.local_pipeline import LocalPipeline
from evitrail_workers.config.config import Config
from evitrail_workers.retrievers.registry import index_shards, settle
from evitrail_workers.store import tables
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.snapshots import Snapshots
from evitrail_workers.store.store import Store

QUERIES, WARM_UP = 200, 10
FILTERS = {"none": None, **synthetic.FILTERS}
TOP_TEN = {"rerank.depth": 10, "selection.budget_tokens": 100_000, "selection.per_document": 0}


def build(home, chunks):
    """Each step has a process of its own, so that its peak memory is its own."""
    spawn = multiprocessing.get_context("spawn")
    shutil.rmtree(home / "snapshots", ignore_errors=True)
    first = [] if (home / "store.db").exists() else ["ingest"]
    for step in (*first, "lexical", "dense"):
        with ProcessPoolExecutor(1, spawn) as pool:
            report(
                step=step, chunks=chunks, **pool.submit(_timed_step, step, home, chunks).result()
            )
    sizes = [path.stat().st_size for path in home.rglob("*") if path.is_file()]
    report(disk_mb=sum(sizes) / 1e6, store_mb=(home / "store.db").stat().st_size / 1e6)


@contextmanager
def unsettled(config):
    """Unlike `Embedded`, this builds no snapshot as it closes."""
    with (
        closing(Collections(config.store_url)) as stores,
        closing(LocalPipeline(config, stores)) as trail,
    ):
        yield trail


def _timed_step(step, home, chunks):
    config, started = Config.load(None, synthetic.SETTINGS, home=home), time.perf_counter()
    if step == "ingest":
        with unsettled(config) as trail:
            synthetic.ingest(trail, chunks)
    else:
        lexical, dense = index_shards(config.topology)
        shard = lexical if step == "lexical" else dense
        snapshots = Snapshots(Store(config.store_url), home / "snapshots", 1, shard)
        snapshots.rebuild()
    return {
        "wall_s": time.perf_counter() - started,
        "cpu_s": time.process_time(),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def queries(home):
    """Candidate generation is the lexical stage's time plus the dense stage's."""
    with Embedded(synthetic.SETTINGS, home=home) as trail:
        for seed, (name, filter) in enumerate(FILTERS.items()):
            texts = synthetic.queries(WARM_UP + QUERIES, seed)
            times = [_timed_query(trail, text, filter) for text in texts]
            lexical, dense, whole = np.array(times[WARM_UP:]).T
            report(
                filter=name,
                candidates_p50_ms=np.median(lexical + dense),
                candidates_p99_ms=np.percentile(lexical + dense, 99),
                lexical_p50_ms=np.median(lexical),
                dense_p50_ms=np.median(dense),
                whole_query_p50_ms=np.median(whole),
            )


def recall(home):
    """Of dense search, on the same queries. Lexical search is always exact."""
    with Embedded(synthetic.SETTINGS, home=home) as trail:
        exact = _Exact(trail.pipeline.resources.store)
        for seed, (name, filter) in enumerate(FILTERS.items()):
            texts = synthetic.queries(WARM_UP + QUERIES, seed)[WARM_UP:]
            pairs = zip(exact.top_ten(texts, filter), texts, strict=True)
            shares = [len(top & _top_ten(trail, text, filter)) / len(top) for top, text in pairs]
            report(filter=name, recall_at_10=np.mean(shares))


def _timed_query(trail, text, filter):
    started = time.perf_counter()
    result = _ask(trail, text, filter=filter, profile="fast")
    elapsed = {span.stage: span.elapsed_ms for span in result.trace}
    return elapsed["lexical"], elapsed["dense"], (time.perf_counter() - started) * 1000


def _top_ten(trail, text, filter):
    result = _ask(trail, text, filter=filter, profile="dense", settings=TOP_TEN)
    return {id for evidence in result.evidence for id in evidence.chunk_ids}


def _ask(trail, text, **fields):
    result = trail.ask(text, deadline_ms=60_000, **fields)
    assert result.status == "ok", result
    return result


class _Exact:
    """Brute force over the store's vectors, with none of the index's code."""

    def __init__(self, store):
        chunk, document = tables.chunks.c, tables.documents.c
        buckets = dict(store.database.fetch(sql.select(document.id, document.metadata)))
        ids, owners, vectors = zip(
            *store.database.fetch(sql.select(*chunk["id", "doc_id", "vector"])), strict=True
        )
        self._ids, self._buckets = ids, np.array([buckets[id]["bucket"] for id in owners])
        self._vectors = (
            np.frombuffer(b"".join(vectors), "<f2").reshape(len(ids), -1).astype(np.float32)
        )

    def top_ten(self, texts, filter):
        rows = np.flatnonzero(self._buckets < (filter["bucket"]["$lt"] if filter else np.inf))
        scores = synthetic.ClusteredEmbedder().embed(texts) @ self._vectors[rows].T
        tops = (np.argpartition(-each, min(10, len(rows) - 1))[:10] for each in scores)
        return [{self._ids[row] for row in rows[top]} for top in tops]


def replica(home, empty_disk, published):
    """A process with both indexes, from its launch to its first answer, beside one that serves."""
    settings = _publishing(published)
    with tempfile.TemporaryDirectory() as empty, Embedded(settings, home=home) as first:
        _answer_all(first)
        settle(first.pipeline.resources)
        command = [sys.executable, "-m", __spec__.name, "serve", home]
        command += [
            empty if empty_disk else home,
            *(["--published", published] if published else []),
        ]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            first_answer_s = time.perf_counter() - started
            report(
                empty_disk=empty_disk,
                first_answer_s=first_answer_s,
                **json.loads(process.stdout.readline()),
            )


def serve(home, own_home, published):
    store_url = f"sqlite:///{home}/store.db"
    with Embedded(_publishing(published), home=own_home, store_url=store_url) as trail:
        assert _ask(trail, synthetic.queries(1)[0], profile="fast").evidence
        print(flush=True)
        cpu_s = time.process_time()
        _answer_all(trail)
        sizes = memory_mb()
        report(cpu_s=cpu_s, resident_mb=sizes["Rss"], anonymous_mb=sizes["Anonymous"])


def _publishing(url):
    return synthetic.SETTINGS | {"corpus.snapshot_url": url}


def memory_mb():
    memory = Path("/proc/self/smaps_rollup").read_text()
    return {name: int(kb) / 1024 for name, kb in re.findall(r"^(\w+):\s+(\d+) kB", memory, re.M)}


def _answer_all(trail):
    for filter in FILTERS.values():
        for text in synthetic.queries(25):
            _ask(trail, text, filter=filter, profile="fast")


def report(**figures):
    rounded = {
        name: round(value, 3) if isinstance(value, float) else value
        for name, value in figures.items()
    }
    print(json.dumps(rounded), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {
        run: commands.add_parser(run.__name__) for run in (build, queries, recall, replica, serve)
    }
    for run, command in parsers.items():
        command.add_argument("home", type=lambda path: Path(path).absolute())
        command.set_defaults(run=run)
    parsers[build].add_argument("chunks", type=int)
    parsers[replica].add_argument("--empty-disk", action="store_true")
    parsers[serve].add_argument("own_home")
    for run in (replica, serve):
        parsers[run].add_argument("--published", metavar="URL", help="a folder, or s3://BUCKET")
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
