"""What feedback gains, what wrong feedback costs, and how it scales.

python -m benchmarks.feedback quality DATA WORK
python -m benchmarks.feedback scale DATA WORK
"""

import argparse
import random
import time
import zlib
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks import sets
from evitrail_workers import Embedded
from evitrail_workers.store.feedback import question_id, remove_source
from evitrail_workers.store.questions import centre_of, embed_new

PATIENT = {"deadline_ms": 600_000, "record": False}
WRONG_SHARE = 0.2
EVENTS = 100_000


def opened(folder, work):
    """The set's corpus, with no feedback."""
    trail = Embedded(home=work / folder.name)
    if not trail.store.state().generation:
        trail.ingest(sets.read_lines(folder / "corpus.jsonl"))
    remove_source(trail.store, "operator")
    return trail


def marks_of(queries, labels):
    return [
        {"query": query["text"], "doc_id": id, "useful": True}
        for query in queries
        for id, grade in labels[query["_id"]].items()
        if grade > 0
    ]


def splits(folder):
    """Pairs of marks and the queries to score: by the training labels, or by each half."""
    queries, labels = sets.judged_queries(folder)
    if (folder / "qrels" / "train.tsv").exists():
        return [(marks_of(*sets.judged_queries(folder, "train")), queries)]
    return [(marks_of(queries[half::2], labels), queries[1 - half :: 2]) for half in (0, 1)]


def ndcg(trail, queries, labels, marks, profile):
    remove_source(trail.store, "operator")
    trail.feedback(marks, check=False)
    options = {"explain": True, "until": "rerank", "profile": profile, **PATIENT}
    results = (trail.ask(query["text"], **options) for query in queries)
    rankings = [sets.documents_of(sets.entering_selection(result)) for result in results]
    return fmean(sets.scores("nDCG@10", queries, labels, rankings))


def quality(arguments):
    for name in arguments.sets:
        folder = arguments.data / name
        other = arguments.data / ("scifact" if name == "cranfield" else "cranfield")
        foreign = [query["text"] for query in sets.judged_queries(other)[0]]
        labels = sets.judged_queries(folder)[1]
        with opened(folder, arguments.work) as trail:
            ids = [record.id for record in trail.all_documents()]
            for marks, queries in splits(folder):
                draw = random.Random(0)
                wanted = {id for query in queries for id in labels[query["_id"]]}
                rows = {
                    "none": [],
                    "feedback": marks,
                    "wrong": [
                        mark | {"doc_id": draw.choice(ids)} if draw.random() < WRONG_SHARE else mark
                        for mark in marks
                    ],
                    # Another set's questions, and this set's with documents that no query wants.
                    "foreign": [mark | {"query": draw.choice(foreign)} for mark in marks],
                    "disjoint": [mark for mark in marks if mark["doc_id"] not in wanted],
                }
                for row in arguments.rows or rows:
                    score = ndcg(trail, queries, labels, rows[row], arguments.profile)
                    print(f"{name:10} {row:9} {len(rows[row]):5} marks  {score:.4f}", flush=True)


class Synthetic:
    """Stands in for the embedder: each question is a real one's vector, moved at random."""

    def __init__(self, vectors, centre):
        self.centre = centre
        self.offsets = vectors - centre

    def embed_queries(self, texts):
        draw = np.random.default_rng(zlib.crc32(texts[0].encode()))
        offsets = self.offsets[draw.integers(len(self.offsets), size=len(texts))]
        vectors = self.centre + offsets + draw.normal(0, self.offsets.std(), offsets.shape)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def query_cpu_ms(trail, texts, settings):
    """The median, with each query embedded anew."""
    trail.ask("warm up", profile="fast", settings=settings, **PATIENT)
    trail.pipeline.resources.query_embedder(trail.store.state().generation).forget_queries()
    times = []
    for text in texts:
        started = time.process_time()
        trail.ask(text, profile="fast", settings=settings, **PATIENT)
        times.append((time.process_time() - started) * 1000)
    return median(times)


def print_query_times(trail, texts, label):
    for _ in range(3):
        off, on = (query_cpu_ms(trail, texts, {"feedback.enabled": on}) for on in (False, True))
        print(f"{label}: {off:.2f} ms of CPU with the retriever off, {on:.2f} with it", flush=True)


def scale(arguments):
    folder = arguments.data / "scifact"
    texts = [query["text"] for query in sets.judged_queries(folder)[0]][:100]
    with opened(folder, arguments.work) as trail:
        print_query_times(trail, texts, "no feedback")
        generation = trail.store.state().generation
        vectors = trail.pipeline.resources.query_embedder(generation).embed_queries(texts)
        embedder = Synthetic(vectors, centre_of(trail.store, generation))
        questions = {question_id(text): text for text in map("question {}".format, range(EVENTS))}
        embed_new(trail.store, generation, questions, lambda: embedder)
        ids = [record.id for record in trail.all_documents()]
        draw = random.Random(0)
        events = [
            {"query": text, "doc_id": draw.choice(ids), "useful": True}
            for text in questions.values()
        ]
        started = time.process_time()
        trail.feedback(events)
        print(f"stored {EVENTS / (time.process_time() - started):,.0f} events a CPU second")
        started = time.process_time()
        trail.pipeline.stages["feedback"].warm()
        print(f"indexed {EVENTS / (time.process_time() - started):,.0f} events a CPU second")
        print_query_times(trail, texts, f"{EVENTS:,} events")
        remove_source(trail.store, "operator")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "scale"])
    parser.add_argument("data", type=Path, help="the folder of the labelled sets")
    parser.add_argument("work", type=Path, help="where their stores are kept")
    parser.add_argument("--sets", nargs="+", default=["scifact", "cranfield"])
    parser.add_argument("--rows", nargs="+", help="default: all")
    parser.add_argument("--profile", default="default")
    arguments = parser.parse_args()
    (quality if arguments.what == "quality" else scale)(arguments)


if __name__ == "__main__":
    main()
