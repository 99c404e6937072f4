"""Runs one task for one peer, and prints its figures as the last line: `PEER TASK WORK_FOLDER`."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.timing import WARM_UP, pss_mb, timed_each


def read(name):
    return json.loads((work / f"{name}.json").read_text())


def embed():
    """Once for all peers, since they would all make the same vectors."""
    np.save(
        work / "vectors.npy", peer.embedder.encode([record["text"] for record in read("records")])
    )


def index():
    peer.build(read("records"), np.load(work / "vectors.npy"), folder)


def ingest():
    (scratch := work / f"{name}-ingest").mkdir(exist_ok=True)
    started = time.perf_counter()
    peer.build(read("chunks"), None, scratch)
    return time.perf_counter() - started


def first_answer():
    peer.open(folder)
    peer.reranked(WARM_UP[0])
    return time.time()


def hybrid():
    peer.open(folder)
    return timed_each(peer.hybrid, read("queries"))


def reranked():
    peer.open(folder)
    return timed_each(peer.reranked, read("reranked_queries")) | {"pss_mb": pss_mb(["self"])}


if __name__ == "__main__":
    name, task, work = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    (folder := work / name).mkdir(exist_ok=True)
    peer = import_module(f"benchmarks.peers.{name}").Peer()
    tasks = {task.__name__: task for task in (embed, index, ingest, first_answer, hybrid, reranked)}
    print("\n" + json.dumps(tasks[task]()))
