"""Runs one task for one peer, and prints its figures as the last line: `PEER TASK WORK_FOLDER`."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.timing import WARM_UP, best_pass, pss_mb, timed_each


def read(name):
    return json.loads((work / f"{name}.json").read_text())


def embed():
    """Once for all peers in fp32, since they would all make the same vectors."""
    texts = [record["text"] for record in read("records")]
    np.save(work / "vectors.npy", peer.embed_passages(texts))


def prepare_embedder():
    peer.prepare_embedder([chunk["text"] for chunk in read("chunks")], read("queries"))


def prepare_reranker():
    peer.prepare_reranker(read("pairs"))


def index():
    peer.build(read("records"), None if name == "int8" else np.load(work / "vectors.npy"), folder)


def ingest():
    (scratch := work / f"{name}-ingest").mkdir(exist_ok=True)
    chunks = read("chunks")
    peer.build(chunks[-20:], None, scratch)
    started = time.perf_counter()
    peer.build(chunks, None, scratch)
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


def pairs():
    return best_pass(lambda request: peer.score(request).tolist(), read("pairs"))


def reference():
    return [peer.score(request).tolist() for request in read("pairs")]


if __name__ == "__main__":
    name, task, work = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    (folder := work / name).mkdir(exist_ok=True)
    module = import_module(f"benchmarks.peers.{name}")
    peer = module.Peer(work) if name == "int8" else module.Peer()
    print("\n" + json.dumps(globals()[task]()))
