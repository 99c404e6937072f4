"""Short ways to ask what a pipeline holds."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from evitrail.documents import document_of
from evitrail_workers.ingest.ingestor import Ingestor
from evitrail_workers.retrievers.lexical import index
from evitrail_workers.retrievers.registry import ingest_hooks, open_retriever
from evitrail_workers.store.index_view import best
from evitrail_workers.store.passages import Access
from evitrail_workers.text.analyser import analyser_for
from tests.support.models import WordEmbedder

EVERYTHING = {
    "rerank.depth": 500,
    "lexical.depth": 500,
    "dense.depth": 500,
    "selection.budget_tokens": 500_000,
    "selection.drop_duplicates": False,
    "selection.cutoff": 0,
    "selection.abstain": False,
}


def ask(trail, text, settings=None, **fields):
    fields = {"profile": "fast", "deadline_ms": 60_000} | fields
    result = trail.ask(text, settings=EVERYTHING | (settings or {}), **fields)
    assert result.status == "ok", result
    return result


def texts(trail, text, **fields):
    """Dense search finds every chunk, so this is all that the caller may read."""
    return {found.doc_id: found.text for found in ask(trail, text, **fields).evidence}


def retrieved(trail, text, stage, **fields):
    """The documents that one retriever proposed, before the store was asked about them."""
    spans = [span for span in ask(trail, text, explain=True, **fields).trace if span.stage == stage]
    return {document_of(id) for span in spans for id in span.detail.ranking}


def store_of(trail):
    return trail.pipeline.resources.store


def ingestor_of(trail, clock):
    """An ingest worker's, whose events carry times from `clock`."""
    resources = trail.pipeline.resources
    return Ingestor(resources, ingest_hooks(resources), clock)


def view_of(trail, kind):
    return open_retriever(kind, trail.pipeline.resources).live_index.view()


def bm25(trail, text):
    terms = dict.fromkeys(analyser_for("english").terms(text), 1.0)
    parts, _ = index.search(view_of(trail, "lexical"), terms, Access([]), documents_too=False)
    return dict(zip(*best(parts, 10_000, 0, 0), strict=True))


@contextmanager
def traffic(trail):
    """Writes without a break, and checks each write with the next query."""
    done = threading.Event()

    def run():
        for n in itertools.count():
            trail.ingest({"id": f"live{n % 20}", "text": f"ferry {n}"})
            result = trail.ask(
                f"ferry {n}", profile="fast", deadline_ms=60_000, settings=EVERYTHING
            )
            assert result.status == "ok" or result.degraded == ["reindex"], result
            assert f"ferry {n}" in [found.text for found in result.evidence], result
            if done.is_set() and n >= 20:
                return

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            done.set()
        running.result()


class NarrowEmbedder(WordEmbedder):
    dimension = 64


class MoodyEmbedder(WordEmbedder):
    """Fails on a text that holds `12`, and waits with one that holds `otter` until it may go on."""

    waiting, go_on = threading.Event(), threading.Event()

    def embed(self, texts):
        if any("12" in text for text in texts):
            raise RuntimeError("out of memory")
        if any("otter" in text for text in texts):
            self.waiting.set()
            assert self.go_on.wait(60)
        return super().embed(texts)
