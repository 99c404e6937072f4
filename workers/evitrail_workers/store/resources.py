"""What a worker's stages share: the topology, the store, the indexes and the models."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.topology import Topology
from evitrail_workers.config.cores import usable_cores
from evitrail_workers.models import Embedder, Reranker, load_embedder, load_reranker
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.index_follower import IndexFollower
from evitrail_workers.store.kept import Kept
from evitrail_workers.store.live_index import LiveIndex
from evitrail_workers.store.pinning import Pinner
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.segment import IndexShard
from evitrail_workers.store.store import Store

T = TypeVar("T")


class Resources:
    """One collection's. Each opens on first use, so a rerank worker never touches the store."""

    def __init__(
        self,
        topology: Topology,
        home: Path,
        store: str | Collections,
        generation: int | None = None,
        stated: frozenset[str] = frozenset(),
        collection: str = DEFAULT_COLLECTION,
    ) -> None:
        """`generation` is searched in place of the one that serves. `stated` is the config's."""
        self.stated = stated
        self.topology = topology
        self.home = home
        if isinstance(store, str):
            store = Collections(store, topology.corpus.open_collections)
        self.collections = store
        self.store_url = store.url
        self.generation = generation
        # Empty where it stands for the collections that don't exist.
        self.collection = collection
        # Replicas of this worker on this host, which share its cores.
        self.neighbours = 1
        # The one that the process opened. Those that `of` gives share its follower and its cores.
        self._first = self
        self._follower: IndexFollower | None = None
        self._store: Store | None = None
        self._pinner: Pinner | None = None
        self._first_recipe = Recipe.of(topology)
        self._live_indexes: dict[IndexShard, LiveIndex] = {}
        self._kept = Kept()
        self._is_patient = True
        self._lock = threading.RLock()

    def of(self, name: str, *, create: bool = False) -> "Resources":
        """Those of the collection that now has this name. They go when it is dropped or idle."""
        if name == DEFAULT_COLLECTION == self._first.collection:
            return self._first
        return self.on(self.collections.store(name, create=create))

    def on(self, store: Store) -> "Resources":
        return store.dependants.get(self._first, partial(self._first._new_on, store))

    def kept(self, key: Hashable, make: Callable[["Resources"], T]) -> T:
        """Makes a stage or the like once, and keeps it as long as the collection is open."""
        return self._kept.get(key, partial(make, self))

    @property
    def store(self) -> Store:
        with self._lock:
            if self._store is None:
                self._store = self.collections.store(self.collection)
            return self._store

    @property
    def opened_store_id(self) -> str | None:
        return self.collections.opened_id

    @property
    def index_revision(self) -> int | None:
        return min((index.revision for index in list(self._live_indexes.values())), default=None)

    def recipe(self, generation: int) -> Recipe:
        """A generation's recipe. For 0, an empty store, it is the topology's."""
        return self.store.recipe(generation) if generation else self._first_recipe

    def pinned_recipe(self, generation: int) -> Recipe:
        """The recipe with the revision and prefixes that the generation's vectors are made with."""
        if not generation:
            self._first_recipe = Recipe.of(self.topology).pinned()
            return self._first_recipe
        with self._lock:
            self._pinner = self._pinner or Pinner(self.store, self.topology.models.embedder)
        return self._pinner.recipe(generation, self._cpu_embedder)

    def live_index(self, shard: IndexShard, warm: Callable[[int], object]) -> LiveIndex:
        """`warm` loads what else a generation needs, before that is promoted."""
        with self._lock:
            # Looked up once, since another thread may close the collection meanwhile.
            if (index := self._live_indexes.get(shard)) is None:
                index = LiveIndex(self.store, self.home / "snapshots", shard, self.generation, warm)
                self._live_indexes[shard] = index
                self._first._start_following()
            return index

    def _start_following(self) -> None:
        with self._lock:
            self._follower = self._follower or IndexFollower(self.collections, self._follow)

    def query_embedder(self, generation: int) -> Embedder:
        return self._cpu_embedder(self.pinned_recipe(generation))

    def ingest_embedder(self, generation: int) -> Embedder:
        return self.embedder_for(self.pinned_recipe(generation))

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Within it, ingest doesn't wait out its endpoint's rate limits."""
        self._is_patient = False
        try:
            yield
        finally:
            self._is_patient = True

    def embedder_for(self, recipe: Recipe) -> Embedder:
        """A recipe's embedder, on the device and threads of ingest."""
        pool = self.topology.workers.ingest
        models = recipe.models(self.topology.models)
        threads = self._threads(pool.threads)
        return load_embedder(models, device=pool.device, threads=threads, patient=self._is_patient)

    def reranker(self) -> Reranker:
        pool = self.topology.workers.rerank
        return load_reranker(
            self.topology.models, device=pool.device, threads=self._threads(pool.threads)
        )

    def close(self) -> None:
        """Closing the process's own closes every collection."""
        if self._follower:
            self._follower.close()
        live_indexes, self._live_indexes = self._live_indexes, {}
        for live_index in list(live_indexes.values()):
            live_index.close()
        self._kept.take_all()
        if self._first is self:
            self.collections.close()

    def _new_on(self, store: Store) -> "Resources":
        shared = (self.topology, self.home, self.collections, self.generation, self.stated)
        resources = Resources(*shared, store.collection)
        resources._first = self
        resources._store = store
        return resources

    def _follow(self, store: Store | None) -> None:
        resources = self.on(store) if store else self
        for live_index in list(resources._live_indexes.values()):
            live_index.follow()

    def _cpu_embedder(self, recipe: Recipe) -> Embedder:
        return load_embedder(recipe.models(self.topology.models), threads=self._threads(0))

    def _threads(self, stated: int) -> int:
        return stated or max(1, _cores() // self._first.neighbours)


_cores = cache(usable_cores)
