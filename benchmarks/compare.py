"""Evitrail and its peers in turn, with the same models, corpus and depths.

python -m benchmarks.compare BEIR_FOLDER [--peers script,tuned] [--reranked N]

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

from tests.support.commands import ROOT

from benchmarks import sets
from benchmarks.ours import Ours
from evitrail_workers.interfaces.cli.output import table

PEERS = ("haystack", "llamaindex", "lance", "script", "tuned")
ENVIRONMENT = ROOT / ".venv-peers"
QUIET = {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "TQDM_DISABLE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Each figure's heading, and whether more is better.
COLUMNS = {
    "hybrid_ms": ("hybrid ms", False),
    "reranked_ms": ("reranked ms", False),
    "reranked_per_s": ("reranked/s", True),
    "ingest_per_s": ("ingest/s", True),
    "first_answer_ms": ("first answer ms", False),
    "pss_mb": ("PSS MB", False),
}


def install_peers():
    if not ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        requirements = ROOT / "benchmarks" / "peers" / "requirements.txt"
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "-qr", requirements], check=True)


def peer_task(name, task, work):
    command = [ENVIRONMENT / "bin" / "python", "-m", "benchmarks.peers", name, task, work]
    # Timed tasks find their models on disk, so that no peer waits for the hub.
    offline = {} if task in ("embed", "index") else {"HF_HUB_OFFLINE": "1"}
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
    if not (work / "vectors.npy").exists():
        peer_task("script", "embed", work)
    for name in {"script", *arguments.peers}:
        if not any((work / name).glob("*")):
            peer_task(name, "index", work)
    if not (work / "candidates.json").exists():
        (work / "candidates.json").write_text(
            json.dumps(peer_task("script", "hybrid", work)["answers"])
        )
    candidates = json.loads((work / "candidates.json").read_text())
    focused = ours.focused(corpus, dict(zip(files["reranked_queries"], candidates, strict=False)))
    (work / "focused.json").write_text(json.dumps(focused))
    return files


def measure_peer(name, work, chunks):
    hybrid, reranked = peer_task(name, "hybrid", work), peer_task(name, "reranked", work)
    started = time.time()
    answered = peer_task(name, "first_answer", work)
    return {
        "hybrid": hybrid,
        "reranked": reranked,
        # torch already spreads one query over every core.
        "reranked_per_s": 1000 / fmean(reranked["ms"]),
        "ingest_per_s": chunks / peer_task(name, "ingest", work),
        "first_answer_ms": (answered - started) * 1000,
        "pss_mb": reranked["pss_mb"],
    }


def report(measured, queries, labels, timed):
    def quality(run, count=None):
        return f"{fmean(sets.scores('nDCG@10', queries[:count], labels, run['answers'])):.3f}"

    rows = []
    for name, figures in measured.items():
        hybrid, reranked = figures["hybrid"], figures["reranked"]
        figures |= {
            "hybrid_ms": median(hybrid["ms"]),
            "reranked_ms": median(reranked["ms"][:timed]),
        }
        whole_set = quality(reranked) if len(reranked["answers"]) == len(queries) else None
        qualities = (quality(hybrid), quality(reranked, timed), whole_set)
        rows.append((name, *(figures.get(column) for column in COLUMNS), *qualities))
    headings = [heading for heading, _ in COLUMNS.values()]
    print(
        table(("", *headings, "nDCG@10 hybrid", f"reranked, first {timed}", "reranked, all"), rows)
    )
    defaults = [name for name in measured if name in PEERS and name != "tuned"]
    for title, rivals in (
        ("the best peer at its defaults", defaults),
        ("the tuned script", ["tuned"]),
    ):
        if rivals and set(rivals) <= measured.keys():
            ours = [name for name in measured if name not in PEERS]
            ratios = [
                (name, *(ratio(measured, name, rivals, column) for column in COLUMNS))
                for name in ours
            ]
            print(f"\nTimes better than {title}\n{table(('', *headings), ratios)}")


def ratio(measured, name, rivals, column):
    ours, theirs = measured[name].get(column), [measured[rival][column] for rival in rivals]
    if ours is None:
        return None
    return f"{ours / max(theirs) if COLUMNS[column][1] else min(theirs) / ours:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--peers", type=lambda names: list(filter(None, names.split(","))), default=PEERS
    )
    parser.add_argument("--reranked", type=int, default=30, help="reranked queries for each peer")
    parser.add_argument("--ingest", type=int, default=1000, help="chunks for the timed ingest")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    work = arguments.work or Path(tempfile.gettempdir()) / "evitrail-compare" / folder.name
    work.mkdir(parents=True, exist_ok=True)
    install_peers()
    (queries, labels), ours = sets.judged_queries(folder), Ours(work / "evitrail")
    files = prepare(folder, work, queries, arguments, ours)
    if not arguments.prepare_only:
        measured = {
            name: measure_peer(name, work, len(files["chunks"])) for name in arguments.peers
        }
        measured["evitrail in process"] = ours.in_process(files["queries"], files["chunks"])
        measured["evitrail on streams"] = ours.on_streams(files["queries"], files["chunks"])
        report(measured, queries, labels, arguments.reranked)


if __name__ == "__main__":
    main()
