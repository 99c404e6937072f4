"""Labelled sets on disk."""

import json
import random

from tests.diagnosis.planting import PLAIN, passage


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_beir(folder, documents, queries, qrels):
    write_lines(folder / "corpus.jsonl", documents)
    write_lines(
        folder / "queries.jsonl", ({"_id": id, "text": text} for id, text in queries.items())
    )
    rows = (
        f"{id}\t{doc}\t{grade}\n" for id, grades in qrels.items() for doc, grade in grades.items()
    )
    (folder / "qrels").mkdir()
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    return folder


def keyword_set(count=40, shuffled=False):
    """Each query is a word of one document. The dial embedder's order is the same for all."""
    words = [f"zo{chr(ord('a') + n // 8)}{chr(ord('a') + n % 8)}k" for n in range(count)]
    documents = [{"_id": f"d{n}", "text": passage(n, words[n])} for n in range(count)]
    answers = random.Random(3).sample(range(count), count) if shuffled else range(count)
    qrels = {f"q{n}": {f"d{answer}": 1} for n, answer in enumerate(answers)}
    return documents, {f"q{n}": words[n] for n in range(count)}, qrels


def plain_topology(models, changes=None):
    return models | PLAIN | {"fusion.exact_first": False} | (changes or {})
