"""What a worker's stages share: the topology, the store, the indexes and the models."""

import threading
from functools import cache
from pathlib import Path

from evitrail.topology import Topology
from evitrail_workers.corpus.follower import Follower
from evitrail_workers.corpus.recipe import Recipe
from evitrail_workers.corpus.segment import Slice
from evitrail_workers.corpus.store import Store
from evitrail_workers.models import Embedder, Reranker, load_embedder, load_reranker, usable_cores
from evitrail_workers.text.analyser import Analyser, analyser_for


class Resources:
    """Each part opens on first use, so a rerank worker never touches the store."""

    def __init__(
        self, topology: Topology, home: Path, store_url: str, generation: int | None = None
    ) -> None:
        """`generation` is searched in place of the one that serves."""
        self.topology, self.home, self.store_url = topology, home, store_url
        self.generation = generation
        # Replicas of this worker on this host, which share its cores.
        self.neighbours = 1
        self._store: Store | None = None
        self._followers: dict[Slice, Follower] = {}
        self._lock = threading.RLock()

    @property
    def store(self) -> Store:
        with self._lock:
            if self._store is None:
                self._store = Store(self.store_url)
            return self._store

    @property
    def opened_store_id(self) -> str | None:
        return self._store.id if self._store else None

    @property
    def index_revision(self) -> int | None:
        return min((follower.revision for follower in list(self._followers.values())), default=None)

    def recipe(self, generation: int) -> Recipe:
        """Generation 0 is an empty store, which will follow the topology."""
        return self.store.recipe(generation) if generation else Recipe.of(self.topology)

    def follower(self, part: Slice) -> Follower:
        with self._lock:
            if part not in self._followers:
                self._followers[part] = follower = Follower(
                    self.store,
                    self.home / "snapshots",
                    part,
                    self.topology.corpus.exact_up_to,
                    self.generation,
                    self.query_embedder if part.kind == "dense" else self._analyser,
                )
                follower.start()
            return self._followers[part]

    def dense_slices(self) -> list[Slice]:
        shards = self.topology.workers.dense.shards
        return [Slice("dense", shard, shards) for shard in range(shards)]

    def settle(self) -> None:
        for part in (Slice("lexical"), *self.dense_slices()):
            self.follower(part).settle()

    def query_embedder(self, generation: int) -> Embedder:
        return load_embedder(
            self.recipe(generation).models(self.topology.models), threads=self._threads(0)
        )

    def ingest_embedder(self, generation: int) -> Embedder:
        pool, models = (
            self.topology.workers.ingest,
            self.recipe(generation).models(self.topology.models),
        )
        return load_embedder(models, device=pool.device, threads=self._threads(pool.threads))

    def reranker(self) -> Reranker:
        pool = self.topology.workers.rerank
        return load_reranker(
            self.topology.models, device=pool.device, threads=self._threads(pool.threads)
        )

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()
        if self._store is not None:
            self._store.close()

    def _analyser(self, generation: int) -> Analyser:
        return analyser_for(self.recipe(generation).language)

    def _threads(self, stated: int) -> int:
        return stated or max(1, _cores() // self.neighbours)


_cores = cache(usable_cores)
