"""The memory of one index, and of each of four shards, on a folder that `scale build` filled.

    python -m benchmarks.shards FOLDER

Each retriever runs in a process of its own, as a worker does, and answers 1,000 queries under four
filters, with deltas over its snapshot. `grown_mb` is how far its resident memory grows from just
before it opens its index, and `mapped_mb` the part of that in snapshots. The page cache is not
counted. It changes a few documents, and keeps the shards' snapshots in FOLDER-shards. Needs Linux.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks import synthetic
from benchmarks.scale import FILTERS, memory_mb, report, unsettled
from evitrail.envelope import Plan, Request, Variant
from evitrail.overrides import resolve
from evitrail_workers.config.config import Config
from evitrail_workers.retrievers.registry import index_shards, open_retriever
from evitrail_workers.stages.factory import open_resources
from evitrail_workers.store.snapshots import Snapshots
from evitrail_workers.store.store import Store

QUERIES = 250
CHANGED_CHUNKS = 1_000
KINDS = ("lexical", "dense")
_SNAPSHOT_KB = re.compile(r"\.arrays\n(?:.*\n)*?Rss: +(\d+)")
_REQUEST = {"key": "", "id": "", "budget_tokens": 2_000, "accepted_at": 0, "deadline_at": 0}


def _config(store_home, shards):
    settings = synthetic.SETTINGS | {f"workers.{kind}.shards": shards for kind in KINDS}
    home = store_home if shards == 1 else Path(f"{store_home}-shards")
    return Config.load(None, settings, home=home, store_url=f"sqlite:///{store_home}/store.db")


def _build(config):
    for shard in index_shards(config.topology):
        Snapshots(Store(config.store_url), config.home / "snapshots", 1, shard).rebuild()


def _change(config):
    """Writes the same documents again with a new field, which voids their rows."""
    with unsettled(config) as trail:
        for document in (documents := list(synthetic.documents(CHANGED_CHUNKS))):
            document["metadata"]["run"] = time.time()
        trail.ingest(documents)


def _measure(config, part):
    settings = resolve(config.topology, "fast", {})
    with closing(open_resources(config)) as resources:
        retriever = open_retriever(part, resources)
        for kind in KINDS:
            open_retriever(config.topology.parts(kind)[0], resources).warm_generation(1)
        work = [
            (text, filter)
            for seed, filter in enumerate(FILTERS.values())
            for text in synthetic.queries(QUERIES, seed)
        ]
        before = memory_mb()["Rss"]
        retriever.warm()
        started = time.process_time()
        for text, filter in work:
            request = Request(**_REQUEST, text=text, settings=settings, parts=[part])
            plan = Plan(variants=[Variant(text)], question=text, filter=filter)
            list(retriever.search(request, plan, plan.variants))
        after = memory_mb()["Rss"]
        cpu_ms = 1000 * (time.process_time() - started) / len(work)
        mapped = _SNAPSHOT_KB.findall(Path("/proc/self/smaps").read_text())
    return {
        "grown_mb": after - before,
        "mapped_mb": sum(map(int, mapped)) / 1024,
        "process_mb": after,
        "cpu_ms": cpu_ms,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("home", type=lambda path: Path(path).absolute(), metavar="FOLDER")
    home = parser.parse_args().home
    one, four = _config(home, 1), _config(home, 4)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for step, config in ((_build, one), (_build, four), (_change, one)):
            pool.submit(step, config).result()
        for kind in KINDS:
            whole = pool.submit(_measure, one, kind).result()
            report(part=kind, **whole)
            for part in four.topology.parts(kind):
                shard = pool.submit(_measure, four, part).result()
                shares = {
                    f"{name}_share": shard[f"{name}_mb"] / whole[f"{name}_mb"]
                    for name in ("grown", "mapped")
                }
                report(part=part, **shard, **shares)


if __name__ == "__main__":
    main()
