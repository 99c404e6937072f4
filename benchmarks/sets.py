"""Labelled sets in the BEIR layout."""

import csv
import json
from collections import defaultdict

import ir_measures


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def judged_queries(folder, split="test"):
    """The queries that have labels, in the file's order, and those labels."""
    labels = defaultdict(dict)
    with (folder / "qrels" / f"{split}.tsv").open() as file:
        for query, document, grade in list(csv.reader(file, delimiter="\t"))[1:]:
            labels[query][document] = int(grade)
    return [
        query for query in read_lines(folder / "queries.jsonl") if query["_id"] in labels
    ], labels


def scores(measure, queries, labels, rankings):
    """The measure for each query that has a ranking, such as "nDCG@10"."""
    pairs = list(zip(queries, rankings, strict=False))
    run = {query["_id"]: {id: float(-rank) for rank, id in enumerate(ids)} for query, ids in pairs}
    found = ir_measures.iter_calc([ir_measures.parse_measure(measure)], dict(labels), run)
    values = {each.query_id: each.value for each in found}
    return [values.get(query["_id"], 0.0) for query, _ in pairs]


def entering_selection(result):
    """The chunk ids that selection was given, from a result with `explain`."""
    assert result.status == "ok", result.error or result.degraded
    span = [span for span in result.trace if span.stage in ("fusion", "rerank")][-1]
    return span.detail.ranking[: span.count_out]


def documents_of(chunk_ids):
    return list(dict.fromkeys(id.rpartition("#")[0] for id in chunk_ids))
