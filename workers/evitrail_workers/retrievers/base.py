"""What every retriever is, whether built in or a user's own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from evitrail.envelope import Plan, Ranking, Request, Variant
from evitrail.settings import RetrieverSettings
from evitrail.topology import Topology, split_part
from evitrail_workers.store.index_view import Scored, View, best
from evitrail_workers.store.live_index import LiveIndex
from evitrail_workers.store.passages import Access
from evitrail_workers.store.records import Chunk
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.segment import IndexShard


class Retriever:
    """Finds candidate chunks in one shard of the corpus. Only `search` is required."""

    # Scales its weight in fusion, by the query's intent.
    intent_weights: ClassVar[Mapping[str, float]] = {}

    def __init__(self, resources: Resources, part: str) -> None:
        self.resources = resources
        self.part = part
        self.name, shard = split_part(part)
        self.shard = shard or 0
        self.shards = len(resources.topology.parts(self.name))

    def search(self, request: Request, plan: Plan, variants: list[Variant]) -> Iterator[Ranking]:
        """One ranking for each variant, of chunks that the caller may read."""
        raise NotImplementedError

    def notes(self, plan: Plan, rankings: list[Ranking]) -> dict[str, Any]:
        """What the trace should say of this search."""
        return {}

    def is_idle(self) -> bool:
        """Whether a supplementary retriever has nothing to add, so that requests can skip it."""
        return False

    def warm(self, request: Request | None = None) -> None:
        """Loads what this request needs, or any request may, before a deadline is running."""

    def ingest(self, generation: int, documents: Sequence[tuple[str, list[Chunk]]]) -> None:
        """The ingest hook: see `IngestHook`."""

    @classmethod
    def index_shards(cls, topology: Topology, name: str) -> list[IndexShard]:
        """The indexes that it keeps as snapshots: one for each shard, or one for all."""
        return []

    def settle(self) -> None:
        """Builds a snapshot that is due, so that the next process starts quickly."""


class IndexedRetriever(Retriever):
    """Searches an index that follows the store."""

    def __init__(self, resources: Resources, part: str) -> None:
        super().__init__(resources, part)
        shards = self.index_shards(resources.topology, self.name)
        self._index_shard = shards[self.shard % len(shards)]

    @property
    def live_index(self) -> LiveIndex:
        return self.resources.live_index(self._index_shard, self.warm_generation)

    def corpus_view(self) -> View:
        """All of the corpus that it can see, which may be more than its shard."""
        return self.live_index.view()

    def warm(self, request: Request | None = None) -> None:
        self.live_index.view()

    def warm_generation(self, generation: int) -> object:
        """Loads what a generation needs beside its index, before that is promoted."""
        raise NotImplementedError

    def settle(self) -> None:
        self.live_index.settle()

    def ranking(
        self, view: View, scored: Sequence[Scored], settings: RetrieverSettings, access: Access
    ) -> Ranking:
        ids, scores = best(scored, settings.depth, settings.document_weight, settings.documents)
        return Ranking(
            part=self.part,
            chunk_ids=ids,
            scores=scores,
            revision=view.revision,
            generation=view.generation,
            searched=sum(int(np.count_nonzero(layer.allowed(access))) for layer in view.layers),
            reason=None if ids else view.why_empty(access),
        )
