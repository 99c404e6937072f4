"""What many small collections cost, against one large one and one small one.

    python -m benchmarks.many_collections FOLDER

The stores are built in FOLDER once. Each measurement has a process of its own, and trivial
models, so that no model's memory or time hides the collections'.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import synthetic
from benchmarks.timing import pss_mb
from evitrail_workers import Embedded

CHUNKS_EACH = 100
WARM_COLLECTIONS = 50
WARM_QUERIES = 500


def build(folder, count, store_url):
    if not (done := folder / "one" / "built").exists():
        synthetic.build(folder / "one", count * CHUNKS_EACH)
        done.touch()
    if not (done := folder / "many" / "built").exists():
        started = time.perf_counter()
        with Embedded(synthetic.SETTINGS, home=folder / "many", store_url=store_url) as trail:
            # A build that was interrupted goes on from its last collection.
            start = max(0, len(trail.stores.registry.all()) - 1)
            for number, documents in itertools.islice(enumerate(_in_hundreds(count)), start, None):
                trail.collection(_name(number)).ingest(documents)
            # The lone collection: the same documents as the first, in the default one.
            trail.ingest(next(_in_hundreds(1)))
        print(
            f"made and filled {count - start} collections in {time.perf_counter() - started:.0f} s"
        )
        done.touch()


def measure(kind, folder, count, store_url):
    home = folder / ("one" if kind == "one" else "many")
    if kind == "many":
        shutil.rmtree(home / "snapshots", ignore_errors=True)
    found = {}
    with Embedded(synthetic.SETTINGS, home=home, store_url=kind != "one" and store_url) as trail:
        _timed([trail], 20)
        if kind == "one":
            _timed([trail], 2 * count)
        else:
            views = [trail.collection(_name(number)) for number in range(count)]
            if kind == "many":
                found["first query ever"] = _timed(views, count)
                found["cold: opened again"] = _timed(views, count // 5)
            warm = views[-WARM_COLLECTIONS:] if kind == "many" else [trail]
            _timed(warm, len(warm))
            found[f"warm, {len(warm)} in turn" if kind == "many" else "warm, alone"] = _timed(
                warm, WARM_QUERIES
            )
            if kind == "many":
                found["warm, one of them"] = _timed(warm[:1], WARM_QUERIES)
        found["memory"] = pss_mb([os.getpid()])
    return found


def _timed(backends, queries):
    """Each query's wall and CPU milliseconds, with the backends taking turns."""
    times = []
    for backend, text in zip(itertools.cycle(backends), synthetic.queries(queries, seed=queries)):
        wall, cpu = time.perf_counter(), time.process_time()
        result = backend.ask(text, deadline_ms=60_000, settings={"selection.abstain": False})
        times.append([(time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000])
        assert result.status == "ok" and result.evidence, result
    return times


def _in_hundreds(count):
    """Documents of four chunks each, for one collection after another."""
    documents = synthetic.documents(count * CHUNKS_EACH)
    chunks = ((each, chunk) for each in documents for chunk in each["chunks"])
    for _ in range(count):
        fours = [list(itertools.islice(chunks, 4)) for _ in range(CHUNKS_EACH // 4)]
        yield [
            four[0][0] | {"id": f"doc-{at}", "chunks": [chunk for _, chunk in four]}
            for at, four in enumerate(fours)
        ]


def _name(number):
    return f"tenant-{number}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--collections", type=int, default=1_000)
    parser.add_argument("--store-url", help="an empty PostgreSQL database for the small ones")
    parser.add_argument("--only", choices=("one", "lone", "many"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    job = (arguments.folder, arguments.collections, arguments.store_url)
    if arguments.only:
        return print(json.dumps(measure(arguments.only, *job)))
    build(*job)
    memory = {}
    for kind in ("one", "lone", "many"):
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--only", kind]
        found = json.loads(subprocess.check_output(command))
        memory[kind] = found.pop("memory")
        for what, times in found.items():
            wall, cpu = np.transpose(times)
            p50, p95, most = np.percentile(wall, (50, 95, 100))
            print(f"{what:20} p50 {p50:6.1f} ms  p95 {p95:6.1f}  max {most:6.1f}", end="")
            print(f"  CPU p50 {np.median(cpu):6.1f}")
    ratio = memory["many"] / memory["one"]
    print(f"memory: many {memory['many']:.0f} MB, one large {memory['one']:.0f} MB ({ratio:.2f}x)")
    return print(f"memory: one small {memory['lone']:.0f} MB")


if __name__ == "__main__":
    main()
