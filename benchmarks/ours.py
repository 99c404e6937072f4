"""Evitrail's side of `benchmarks.compare`. Every timed query goes on to a whole window."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec
from tests.support.commands import Evitrail

from benchmarks import sets
from benchmarks.peers import CANDIDATES, EMBEDDER, RERANKER
from benchmarks.timing import WARM_UP, best_pass, pss_mb, timed_each
from evitrail import Client
from evitrail.envelope import Envelope, Passage, Shortlist
from evitrail.model_settings import Models
from evitrail_workers import Embedded
from evitrail_workers.models import load_embedder, load_reranker
from evitrail_workers.stages.rerank import pairs_of

SETTINGS = {"models.embedder": EMBEDDER, "models.reranker": RERANKER, "rerank.depth": CANDIDATES}
# Each run's queries, and what they ask for.
RUNS = {
    "hybrid": ("queries", {"profile": "fast"}),
    "reranked": ("reranked_queries", {"settings": {"rerank.skip": False}}),
    "default": ("reranked_queries", {}),
}


class Ours:
    def __init__(self, folder):
        self.cli = Evitrail(folder, SETTINGS)
        self.scratch = Evitrail(folder / "ingest", SETTINGS)
        self.defaults = Evitrail(folder / "defaults", {})
        self.embedder = load_embedder(Models(embedder=EMBEDDER))

    def clipped(self, records):
        """Each record up to the model's limit, which is all that the peers embed of it."""
        starts = self.embedder.tokenizer.starts([record["text"] for record in records])
        limit = self.embedder.max_tokens
        return [
            record | {"text": record["text"][: at[limit]] if len(at) > limit else record["text"]}
            for record, at in zip(records, starts, strict=True)
        ]

    def index(self, corpus):
        for cli in (self.cli, self.defaults):
            cli.run("ingest", corpus)

    def focused(self, corpus, candidates):
        """What our reranker would read of each of a peer's candidates, by query."""
        events = "".join(json.dumps({"text": query}) + "\n" for query in candidates)
        planned = self.cli.run("stage", "understanding", input=events).stdout
        searched = self.cli.run("stage", "lexical", input=planned).stdout.splitlines()
        rows, found = {row["_id"]: row for row in corpus}, {}
        for line, (query, ids) in zip(searched, candidates.items(), strict=True):
            envelope = msgspec.json.decode(line, type=Envelope)
            passages = [self._passage(rows[id]) for id in ids]
            envelope.shortlist = Shortlist(
                passages=passages, term_weights=envelope.rankings[0].term_weights
            )
            texts = (text for _, text in pairs_of(envelope, passages))
            found[query] = dict(zip(ids, texts, strict=True))
        return found

    def in_process(self, files):
        reranker = load_reranker(Models(reranker=RERANKER))
        figures = {"pairs": best_pass(reranker.score, files["pairs"])}
        for run in RUNS:
            self.embedder.forget_queries()
            with Embedded(SETTINGS, home=self.cli.home) as trail:
                figures[run] = timed(trail, files, run)
        with self.cli.start("ask", WARM_UP[0], "--json", stdout=subprocess.PIPE) as process:
            started = time.perf_counter()
            assert json.loads(process.stdout.readline())["status"] == "ok"
            figures["first_answer_ms"] = (time.perf_counter() - started) * 1000
        shutil.rmtree(self.scratch.home, ignore_errors=True)
        with Embedded(SETTINGS, home=self.scratch.home) as trail:
            return figures | {"ingest_per_s": ingest_rate(trail, files["chunks"])}

    def on_streams(self, files):
        """New workers for each figure, so that no query's vector is in their cache."""
        figures = {}
        for run in ("hybrid", "default"):
            with deployed(self.cli) as (supervisor, trail):
                figures[run] = timed(trail, files, run)
                figures["pss_mb"] = pss_mb(family(supervisor.pid))
        with deployed(self.cli) as (_, trail):
            trail.ask(WARM_UP[0])
            started = time.perf_counter()
            results = list(trail.send_all({"text": query} for query in files["queries"]))
            figures["default_per_s"] = len(results) / (time.perf_counter() - started)
            assert {result.status for result in results} == {"ok"}
        shutil.rmtree(self.scratch.home, ignore_errors=True)
        with deployed(self.scratch) as (_, trail):
            return figures | {"ingest_per_s": ingest_rate(trail, files["chunks"])}

    def with_default_embedder(self, files):
        """In process, with no setting at all. Its embedder is twice as deep as the peers'."""
        with Embedded(home=self.defaults.home) as trail:
            return {"default": timed(trail, files, "default")}

    def _passage(self, row):
        tokens = self.embedder.tokenizer.count(row["text"])
        return Passage(
            chunk_id="", doc_id="", title=row.get("title", ""), text=row["text"], tokens=tokens
        )


@contextmanager
def deployed(cli):
    with cli.up() as supervisor, Client(cli.redis_url) as trail:
        yield supervisor, trail


def timed(trail, files, name):
    """Rankings come from a second pass, since asking for them makes a result larger."""
    file, fields = RUNS[name]
    run = timed_each(lambda query: trail.ask(query, **fields).status, files[file])
    assert set(run["answers"]) == {"ok"}
    events = ({"text": query, "explain": True, "record": False, **fields} for query in files[file])
    rankings = map(sets.entering_selection, trail.send_all(events))
    return run | {"answers": list(map(sets.documents_of, rankings))}


def ingest_rate(trail, chunks):
    """Up to the first query that both indexes answer. As for the peers, a few go first."""
    trail.ingest(
        {"id": f"first {each['id']}", "chunks": [each["text"][1:]]} for each in chunks[-20:]
    )
    started = time.perf_counter()
    trail.ingest({"id": chunk["id"], "chunks": [chunk["text"]]} for chunk in chunks)
    result = trail.ask(chunks[-1]["text"][:200], profile="fast")
    seconds = time.perf_counter() - started
    assert result.status == "ok" and result.evidence
    return len(chunks) / seconds


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in family(child))]
