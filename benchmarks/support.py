"""Fits the model behind `support`, and measures abstention and the cutoff with the default models.

python -m benchmarks.support DATA_FOLDER [--profile fast] [--questions 500]

DATA_FOLDER holds the sets of SETS in the BEIR layout; the example handbook is one more corpus. Each
corpus is asked its own questions, and off-topic ones: the other sets', small talk and gibberish.
The model and the cutoff are fitted on the first, third, fifth … question of each, and the rest are
held out. The errors of abstention are those of a model fitted without the corpus in question.
"""

import argparse
import math
import random
import string
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import structs

from benchmarks import quality, sets
from evitrail.overrides import override
from evitrail_workers import Embedded
from evitrail_workers.interfaces.cli.output import table
from evitrail_workers.stages.lookups import names_what_is_stored
from evitrail_workers.stages.relevance import Relevance, Signals
from evitrail_workers.stages.support import NONE_BELOW, rests_on_likeness, support_of
from evitrail_workers.text.small_talk import is_small_talk

EXAMPLES = Path(__file__).parents[1] / "examples"
SETS = "scifact cranfield codebase chunking-eval contractnli mtrag-pooled 2wiki-101 xquad-en"
# These are scored on the answer's characters, and the others on its documents or chunks.
WITH_SPANS = ("chunking-eval", "contractnli", "xquad-en")
FROM_EACH_OTHER_SET = 24
# Model-written.
CHAT = (
    "Thanks, that helped!",
    "hello",
    "Good morning, how are you today?",
    "ok great",
    "Tell me a joke",
    "What's your name?",
    "lol that's funny",
    "See you tomorrow",
    "How do I bake sourdough bread?",
    "What is our parental leave policy?",
    "best hiking boots",
    "Can you recommend a good movie for tonight?",
)


class Run(NamedTuple):
    corpus: str
    is_real: bool
    is_for_fitting: bool
    signals: Signals
    # Where a rule decides and not the model: whether it refuses.
    ruling: bool | None
    support: str
    # The share of the answer in the window, and the window's tokens: as it is, and when filled.
    found: float
    tokens: int
    found_if_filled: float
    tokens_if_filled: int


class Corpus:
    def __init__(self, name, folder):
        self.name = name
        self._chunk_names = {}
        if name == "handbook":
            rows = sets.read_lines(EXAMPLES / "labels.jsonl")
            self.queries = [row | {"_id": row["id"], "metadata": row} for row in rows]
            self.queries = [query for query in self.queries if query["expect"]]
            self._labels = {row["id"]: dict.fromkeys(row["expect"], 1) for row in rows}
            self._documents = None
        else:
            self.queries, self._labels = sets.judged_queries(folder / name)
            rows = sets.read_lines(folder / name / "corpus.jsonl")
            self._documents, self._chunk_names = quality.whole_files(rows)

    def runs(self, real, off_topic, arguments):
        with Embedded(home=arguments.work / self.name) as trail:
            if self._documents:
                trail.ingest(self._documents)
            else:
                trail.sync(EXAMPLES / "handbook", name="handbook")
            selection = trail.pipeline.stages["selection"]
            select = selection.run
            envelopes = []
            selection.run = lambda envelope: envelopes.append(envelope) or select(envelope)
            for is_real, queries in ((True, real), (False, off_topic)):
                for at, query in enumerate(queries):
                    # Support doesn't depend on the reranker.
                    _ask(trail, query, arguments.profile if is_real else "fast", is_real)
                    windows = [
                        trail.pipeline.stages["assembly"].run(select(each))
                        for each in (envelopes[-1], _filling(envelopes[-1]))
                    ]
                    scores = [
                        figure
                        for each in windows
                        for figure in (is_real and self._found(query, each), each.window.tokens)
                    ]
                    yield Run(self.name, is_real, at % 2 == 0, *_judged(envelopes.pop()), *scores)

    def _found(self, query, envelope):
        evidence = envelope.chosen.evidence
        if self.name in WITH_SPANS:
            return quality.support(query, argparse.Namespace(status="ok", evidence=evidence))
        given = {
            self._chunk_names.get(id, item.doc_id) for item in evidence for id in item.chunk_ids
        }
        wanted = {id for id, grade in self._labels[query["_id"]].items() if grade > 0}
        return len(given & wanted) / max(1, len(wanted))


def _ask(trail, query, profile, is_real):
    result = trail.ask(
        query["text"],
        history=query.get("metadata", {}).get("history"),
        principals=query.get("principals", []) if is_real else [],
        profile=profile,
        deadline_ms=600_000,
        record=False,
    )
    assert result.status == "ok", result.error


def _filling(envelope):
    """The envelope with settings that fill the window, whatever the evidence."""
    changes = {"selection.abstain": False, "selection.cutoff": 0}
    settings = override(envelope.request.settings, changes)
    return structs.replace(envelope, request=structs.replace(envelope.request, settings=settings))


def _judged(envelope):
    relevance = Relevance(envelope)
    ruling = None
    if is_small_talk(envelope.request.text):
        ruling = not names_what_is_stored(envelope)
    elif not rests_on_likeness(envelope, relevance):
        ruling = False
    return relevance.best, ruling, support_of(envelope, relevance)


def off_topic_queries(corpus, corpora):
    draw = random.Random(corpus.name)
    queries = [{"text": text} for text in CHAT]
    for _ in range(8):
        lengths = [draw.randint(4, 9) for _ in range(draw.randint(1, 4))]
        words = ("".join(draw.choices(string.ascii_lowercase, k=length)) for length in lengths)
        queries.append({"text": " ".join(words)})
    for other in corpora:
        alone = [query for query in other.queries if not query.get("metadata", {}).get("history")]
        if other is not corpus:
            queries += draw.sample(alone, min(len(alone), FROM_EACH_OTHER_SET))
    return queries


def fit(runs):
    """Logistic regression by Newton's method, with a mild ridge. Gives the weights and the bias."""
    runs = [run for run in runs if run.is_for_fitting and run.ruling is None]
    signals = np.array([run.signals for run in runs])
    is_real = np.array([run.is_real for run in runs])
    mean = signals.mean(axis=0)
    spread = signals.std(axis=0)
    inputs = np.c_[(signals - mean) / spread, np.ones(len(runs))]
    # Both kinds count equally, however many of each were asked.
    shares = np.where(is_real, 0.5 / is_real.mean(), 0.5 / (1 - is_real.mean()))
    weights = np.zeros(inputs.shape[1])
    for _ in range(25):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * shares * chances * (1 - chances)) @ inputs + np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (shares * (chances - is_real)) + weights)
    return weights[:-1] / spread, weights[-1] - (weights[:-1] * mean / spread).sum()


def row_for(name, runs, scored):
    weights, bias = fit([run for run in runs if run.corpus != name])

    def is_refused(run):
        return weights @ run.signals + bias < NONE_BELOW if run.ruling is None else run.ruling

    real = [run for run in scored if run.corpus == name and run.is_real]
    off_topic = [run for run in scored if run.corpus == name and not run.is_real]
    return [
        fmean(map(is_refused, off_topic)),
        fmean(map(is_refused, real)),
        fmean(bool(is_refused(run) and run.found_if_filled) for run in real),
        fmean(run.support == "strong" for run in real),
        fmean(run.support == "strong" for run in off_topic),
        fmean(run.tokens_if_filled for run in real),
        fmean(run.tokens for run in real),
        fmean(run.found_if_filled for run in real),
        fmean(run.found for run in real),
    ]


def report(runs):
    weights, bias = fit(runs)
    print(f"WEIGHTS = {Signals(*weights.round(2).tolist())}\nBIAS = {bias:.2f}")
    print_errors("held out", runs, [run for run in runs if not run.is_for_fitting])
    print_errors("all", runs, runs)


def print_errors(title, runs, scored):
    rows = {name: row_for(name, runs, scored) for name in dict.fromkeys(run.corpus for run in runs)}
    rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
    forms = [".1%"] * 5 + [",.0f"] * 2 + [".3f"] * 2
    header = [title, "off-topic refused", "real refused", "answer lost", "real strong"]
    header += ["off-topic strong", "tokens, filled", "tokens", "found, filled", "found"]
    print()
    print(table(header, [[name, *map(format, row, forms)] for name, row in rows.items()]))


def measure(arguments):
    corpora = [Corpus(name, arguments.folder) for name in (*SETS.split(), "handbook")]
    runs = []
    for corpus in corpora:
        # An odd step keeps each question in its half.
        step = math.ceil(len(corpus.queries) / arguments.questions) | 1
        real = corpus.queries[::step]
        runs += corpus.runs(real, off_topic_queries(corpus, corpora), arguments)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--profile", default="default")
    parser.add_argument("--questions", type=int, default=500, help="at most, of each set's own")
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir()) / "evitrail-quality"
    )
    report(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
