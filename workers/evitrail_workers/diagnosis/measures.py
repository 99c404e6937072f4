"""Scores for each query. Those of rankings are trec_eval's, through ir-measures."""

from collections.abc import Iterable, Mapping, Sequence

import ir_measures
from ir_measures import RR, R, SetR, nDCG

from evitrail.documents import document_of
from evitrail_workers.diagnosis.cases import Case
from evitrail_workers.diagnosis.report import HEADLINE, PRECISION, SUPPORT, WINDOW_RECALL, Scores
from evitrail_workers.diagnosis.run import Run

Qrels = Mapping[str, Mapping[str, int]]

RANKING = {HEADLINE: nDCG @ 10, "MRR": RR} | {f"recall@{k}": R @ k for k in (5, 10, 20)}
# A retriever passes on far more than the shortlist holds.
STAGE = RANKING | {"recall@100": R @ 100, "recall": SetR}


def documents(chunks: Iterable[str]) -> list[str]:
    """A ranking of chunks as one of documents, each at its best chunk's place."""
    return list(dict.fromkeys(map(document_of, chunks)))


def ranking_scores(
    qrels: Qrels, rankings: Mapping[str, Sequence[str]], names: Iterable[str] = RANKING
) -> dict[str, Scores]:
    """A query with no ranking scores 0."""
    measures = {STAGE[name]: name for name in names}
    run = {
        id: {doc_id: float(-at) for at, doc_id in enumerate(ranking)}
        for id, ranking in rankings.items()
        if ranking and id in qrels
    }
    scores = {id: dict.fromkeys(measures.values(), 0.0) for id in qrels}
    for found in ir_measures.pytrec_eval.iter_calc(list(measures), qrels, run) if run else ():
        scores[found.query_id][measures[found.measure]] = found.value
    return scores


def window_scores(case: Case, run: Run) -> Scores:
    shown = {item.doc_id for item in run.given}
    right = len(shown & case.expected.keys())
    scores = {
        PRECISION: right / max(1, len(shown)),
        WINDOW_RECALL: right / max(1, len(case.expected)),
    }
    return scores | ({SUPPORT: case.support(run)} if case.answers else {})
