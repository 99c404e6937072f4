"""Runs a query through the real stages many times, paying for each model call once."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from evitrail.envelope import Envelope, Passage
from evitrail.errors import Unavailable
from evitrail.model_settings import Models
from evitrail.queries import Query, StopAfter
from evitrail.topology import Topology
from evitrail_workers.diagnosis.changes import Changes
from evitrail_workers.diagnosis.wording import as_text, listed
from evitrail_workers.models import Reranker
from evitrail_workers.models.protocols import Floats, Pair
from evitrail_workers.pipeline import routing
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.local_loop import LocalLoop
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.stages.rerank import RerankStage
from evitrail_workers.stages.stage import Stage

# Fusion reads none of these, so settings that differ only in them share its work.
_AFTER_FUSION = ("rerank.enabled", "rerank.weight", "rerank.skip", "selection.per_document")


class Trial:
    """One setting to try. It may change fusion, reranking and selection, but not retrieval."""

    def __init__(self, topology: Topology, changes: Changes) -> None:
        self.changes = changes
        self._admission = Admission(topology)
        self.fusion_key = as_text({k: v for k, v in changes.items() if k not in _AFTER_FUSION})

    def admit(self, query: Query, until: StopAfter) -> Envelope:
        changed = structs.replace(query, settings=query.settings | self.changes, until=until)
        return self._admission.admit(changed, "tune", wall_clock())


class Timed(NamedTuple):
    envelope: Envelope
    # What it would have taken with nothing memoised.
    milliseconds: float


class _MemoReranker(Reranker):
    def __init__(self, real: Callable[[], Reranker]) -> None:
        self._real = real
        self.batch_requests = 1
        # By each pair's hash: its score, and the milliseconds that it took.
        self._known: dict[int, tuple[float, float]] = {}
        self.spent_ms = self.saved_ms = 0.0

    def score(self, pairs: Sequence[Pair]) -> Floats:
        keys = [hash(pair) for pair in pairs]
        self.saved_ms += sum(self._known[key][1] for key in keys if key in self._known)
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in self._known}
        if new:
            started = time.perf_counter()
            scores = self._real().score(list(new.values())).tolist()
            spent = (time.perf_counter() - started) * 1000
            self.spent_ms += spent
            self._known |= {key: (s, spent / len(new)) for key, s in zip(new, scores, strict=True)}
        return np.array([self._known[key][0] for key in keys], np.float32)


class _MemoRerankStage(RerankStage):
    def __init__(self, reranker: Reranker, models: Models) -> None:
        super().__init__(lambda: reranker, models)
        # Of the current query, by chunk id.
        self.known: dict[str, Pair] = {}

    def pairs(self, envelope: Envelope, passages: list[Passage]) -> list[Pair]:
        if new := [each for each in passages if each.chunk_id not in self.known]:
            ids = (passage.chunk_id for passage in new)
            self.known.update(zip(ids, super().pairs(envelope, new), strict=True))
        return [self.known[passage.chunk_id] for passage in passages]


class Replayer:
    """Retrieves once for each query, and fuses once for the trials that fuse alike."""

    def __init__(
        self, topology: Topology, stages: Mapping[str, Stage], reranker: Callable[[], Reranker]
    ) -> None:
        self.topology = topology
        self._stages = stages
        self._reranker = _MemoReranker(reranker)
        self._rerank = _MemoRerankStage(self._reranker, topology.models)
        is_built_in = type(stages["rerank"]) is RerankStage
        self._loop = LocalLoop({**stages, "rerank": self._rerank} if is_built_in else stages)
        self._retrieved: dict[str, Envelope] = {}

    @property
    def first_pass_seconds(self) -> float:
        """The time spent on what is memoised: retrieval, and the cross-encoder."""
        retrieval = sum(span.elapsed_ms for each in self._retrieved.values() for span in each.spans)
        return (retrieval + self._reranker.spent_ms) / 1000

    def warm(self, query: Query) -> None:
        request = Trial(self.topology, {}).admit(query, "selection").request
        for part in (*request.parts, "selection"):
            self._stages[part].warm(request)
        if request.settings.rerank.enabled:
            self._stages["rerank"].warm(request)

    def run(self, id: str, query: Query, trials: Sequence[Trial], until: StopAfter) -> list[Timed]:
        """The envelope that each trial ends with."""
        self._rerank.known.clear()
        if id not in self._retrieved:
            admitted = trials[0].admit(query, until)
            self._retrieved[id] = self._after(None, admitted, "fusion")
        fused: dict[str, Envelope] = {}
        ends = []
        for trial in trials:
            request = trial.admit(query, until).request
            if trial.fusion_key not in fused:
                retrieved = structs.replace(self._retrieved[id], request=request)
                fused[trial.fusion_key] = self._after(
                    request.parts[0], retrieved, "rerank", "selection"
                )
            saved_before = self._reranker.saved_ms
            end = self._after("fusion", structs.replace(fused[trial.fusion_key], request=request))
            ends.append(Timed(end, _latency(end) + self._reranker.saved_ms - saved_before))
        return ends

    def _after(self, done: str | None, envelope: Envelope, *stop_before: str) -> Envelope:
        envelope = self._loop.run(envelope, done, stop_before)
        if without := [name for span in envelope.spans for name in span.degraded]:
            raise Unavailable(f"a query had to do without {listed(without)}, so nothing was tuned")
        return envelope


def _latency(envelope: Envelope) -> float:
    """A hop's retrievers work side by side, and everything else in turn."""
    steps: dict[tuple[int, str], float] = {}
    for span in envelope.spans:
        step = (span.hop, "retrieval" if routing.is_retriever(span.stage) else span.stage)
        steps[step] = max(steps.get(step, 0.0), span.elapsed_ms)
    return sum(steps.values())
