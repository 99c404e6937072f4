"""A user's own retriever. Its hits are checked against the store, so it needs no permissions."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evitrail.documents import chunk_id
from evitrail.envelope import Plan, Ranking, Request, Variant
from evitrail.errors import Unavailable
from evitrail_workers.retrievers.base import Retriever
from evitrail_workers.store.passages import Access, load_passages
from evitrail_workers.store.records import Chunk
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.segment import shard_hash


class CustomRetriever(Retriever):
    """CONTRIBUTING.md describes the object that `factory` returns."""

    def __init__(self, resources: Resources, part: str, factory: Callable[..., Any]) -> None:
        super().__init__(resources, part)
        place = {"shard": self.shard, "shards": self.shards} if self.shards > 1 else {}
        # A collection that doesn't exist has nothing to find, and must not be made by asking.
        self._own: Any = factory(resources, **place) if resources.collection else None

    def search(self, request: Request, plan: Plan, variants: list[Variant]) -> Iterator[Ranking]:
        store = self.resources.store
        depth = request.settings.retriever(self.name).depth
        access = Access(request.principals, plan.filter)
        revision, _, serving, _ = store.state()
        generation = self.resources.generation or serving
        for variant in variants:
            hits = (
                list(self._own.search(variant.text, depth, access)) if self._own is not None else []
            )
            if not all(math.isfinite(score) for _, score in hits):
                raise Unavailable("it returned a score that is not finite")
            hits.sort(key=lambda hit: (-hit[1], hit[0]))
            spellings = [
                (id, float(score)) for hit, score in hits for id in (hit, chunk_id(hit, 0))
            ]
            readable = load_passages(store, generation, [id for id, _ in spellings], access)
            scores: dict[str, float] = {}
            for id, score in spellings:
                if id in readable and len(scores) < depth:
                    scores.setdefault(id, score)
            yield Ranking(
                part=self.part,
                chunk_ids=list(scores),
                scores=list(scores.values()),
                revision=revision,
                generation=generation,
            )

    def ingest(self, generation: int, documents: Sequence[tuple[str, list[Chunk]]]) -> None:
        is_serving = generation == self.resources.store.state().generation
        for id, chunks in documents if is_serving else ():
            if shard_hash(id) % self.shards == self.shard:
                self._own.ingest(id, {chunk_id(id, chunk.ordinal): chunk.text for chunk in chunks})
