"""Evitrail and its peers in turn, with the same models, corpus and depths.

python -m benchmarks.compare BEIR_FOLDER [--peers int8,lance] [--reranked N]

Peers index each record whole, and Evitrail cuts its own chunks. Ingest is timed apart, on chunks
that fit the model and are the same for all. Indexes are kept in the work folder between runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from scipy.stats import spearmanr
from tests.support.commands import ROOT

from benchmarks import sets
from benchmarks.ours import Ours
from evitrail_workers.interfaces.cli.output import table

FRAMEWORKS = ("haystack", "llamaindex", "lance")
RIVAL = "int8"
PEERS = (*FRAMEWORKS, "script", RIVAL)
ENVIRONMENT = ROOT / ".venv-peers"
QUIET = {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "TQDM_DISABLE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # These two turn off OpenVINO's and NNCF's telemetry.
    "CI": "true",
    "NNCF_CI": "1",
}
COLUMNS = {
    "hybrid_ms": "hybrid p50 ms",
    "pairs_ms": "20 pairs ms",
    "reranked_ms": "20 reranked ms",
    "default_ms": "default ms",
    "default_per_s": "default/s",
    "ingest_per_s": "ingest/s",
    "first_answer_ms": "first answer ms",
    "pss_mb": "PSS MB",
    "hybrid_ndcg": "nDCG hybrid",
    "reranked_ndcg": "nDCG reranked",
    "default_ndcg": "nDCG default",
    "correlation": "rank correlation",
}
# Each ratio's name, our figure, the peers' figure, and the peers of which the best counts.
RATIOS = (
    ("default query / the rival's 20 pairs", "default_ms", "pairs_ms", [RIVAL]),
    ("identical pairs / the rival", "pairs_ms", "pairs_ms", [RIVAL]),
    ("20 reranked / the rival", "reranked_ms", "reranked_ms", [RIVAL]),
    ("ingest / the rival", "ingest_per_s", "ingest_per_s", [RIVAL]),
    ("hybrid / the rival", "hybrid_ms", "hybrid_ms", [RIVAL]),
    ("hybrid / the fastest framework", "hybrid_ms", "hybrid_ms", FRAMEWORKS),
    ("ingest / the fastest framework", "ingest_per_s", "ingest_per_s", FRAMEWORKS),
)


def install_peers():
    if not ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        requirements = ROOT / "benchmarks" / "peers" / "requirements.txt"
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "-qr", requirements], check=True)


def peer_task(name, task, work, *, may_download=False):
    command = [ENVIRONMENT / "bin" / "python", "-m", "benchmarks.peers", name, task, work]
    # Timed tasks find their models on disk, so that no peer waits for the hub.
    offline = {} if may_download else {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=ROOT, env=os.environ | QUIET | offline, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def prepare(folder, work, queries, arguments, ours):
    corpus = sets.read_lines(folder / "corpus.jsonl")
    records = [
        {"id": row["_id"], "text": f"{row.get('title', '')} {row['text']}".strip()}
        for row in corpus
    ]
    records = [record for record in records if record["text"]]
    texts = [query["text"] for query in queries]
    files = {
        "records": records,
        "chunks": ours.clipped(records[: arguments.ingest]),
        "queries": texts,
        "reranked_queries": texts[: arguments.reranked],
    }
    for name, content in files.items():
        (work / f"{name}.json").write_text(json.dumps(content))
    ours.index(folder / "corpus.jsonl")

    def once(made, name, task):
        if not any(work.glob(made)):
            peer_task(name, task, work, may_download=True)

    once("vectors.npy", "script", "embed")
    once("models/queries.json", RIVAL, "prepare_embedder")
    for name in {RIVAL, *arguments.peers}:
        once(f"{name}/*", name, "index")
    candidates = peer_task(RIVAL, "hybrid", work)["answers"]
    asked = files["reranked_queries"]
    focused = ours.focused(corpus, dict(zip(asked, candidates, strict=False)))
    files["pairs"] = [[(query, text) for text in focused[query].values()] for query in asked]
    (work / "focused.json").write_text(json.dumps(focused))
    (work / "pairs.json").write_text(json.dumps(files["pairs"]))
    once("models/pairs.json", RIVAL, "prepare_reranker")
    return files


def measure_peer(name, work, chunks):
    """Only the rival reranks: the others would read whole passages in fp32, which is unequal."""
    figures = {
        "hybrid": peer_task(name, "hybrid", work),
        "ingest_per_s": chunks / peer_task(name, "ingest", work),
    }
    started = time.time()
    figures["first_answer_ms"] = (peer_task(name, "first_answer", work) - started) * 1000
    if name == RIVAL:
        figures["reranked"] = peer_task(name, "reranked", work)
        figures["pss_mb"] = figures["reranked"]["pss_mb"]
        figures["pairs"] = peer_task(name, "pairs", work)
    return figures


def summarise(figures, queries, labels, reference):
    """Adds each run's time and quality to a system's figures."""
    for name in figures.keys() & {"hybrid", "reranked", "default"}:
        run = figures[name]
        figures[f"{name}_ms"] = (median if name == "hybrid" else fmean)(run["ms"])
        ndcg = fmean(sets.scores("nDCG@10", queries, labels, run["answers"]))
        figures[f"{name}_ndcg"] = f"{ndcg:.3f}"
    if run := figures.get("pairs"):
        figures["pairs_ms"] = fmean(run["ms"])
        both = zip(run["answers"], reference, strict=True)
        figures["correlation"] = f"{fmean(spearmanr(*each).statistic for each in both):.4f}"


def report(measured, work):
    rows = [(name, *map(figures.get, COLUMNS)) for name, figures in measured.items()]
    print(table(("", *COLUMNS.values()), rows))
    for job in ("pairs", "passages", "queries"):
        _, engine, streams, size = json.loads((work / "models" / f"{job}.json").read_text())[0]
        print(f"The rival's {job}: {engine}, {streams} streams, batches of {size}")
    ours = [name for name in measured if name not in PEERS]
    ratios = [
        (title, *(ratio(measured, name, *figures) for name in ours)) for title, *figures in RATIOS
    ]
    print(f"\n{table(('times better', *ours), ratios)}")


def ratio(measured, name, column, their_column, peers):
    ours = measured[name].get(column)
    theirs = [measured[peer][their_column] for peer in peers if peer in measured]
    if ours is None or not theirs:
        return None
    return f"{ours / max(theirs) if column.endswith('per_s') else min(theirs) / ours:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--peers", type=lambda names: list(filter(None, names.split(","))), default=PEERS
    )
    parser.add_argument("--reranked", type=int, help="only this many queries are reranked")
    parser.add_argument("--ingest", type=int, default=500, help="chunks for the timed ingest")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    work = arguments.work or Path(tempfile.gettempdir()) / "evitrail-compare" / folder.name
    work.mkdir(parents=True, exist_ok=True)
    install_peers()
    queries, labels = sets.judged_queries(folder)
    ours = Ours(work / "evitrail")
    files = prepare(folder, work, queries, arguments, ours)
    if arguments.prepare_only:
        return
    reference = peer_task("script", "reference", work, may_download=True)
    measured = {name: measure_peer(name, work, len(files["chunks"])) for name in arguments.peers}
    measured["in process"] = ours.in_process(files)
    measured["on streams"] = ours.on_streams(files)
    measured["default embedder"] = ours.with_default_embedder(files)
    for figures in measured.values():
        summarise(figures, queries, labels, reference)
    report(measured, work)


if __name__ == "__main__":
    main()
