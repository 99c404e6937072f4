"""A deployment's collections. Each is a store of its own, and only those in use are open."""

import itertools
import resource
import threading
import time
import uuid
from collections import OrderedDict
from functools import partial

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.errors import Unavailable
from evitrail.topology import Corpus
from evitrail_workers.database import CollectionGone, StoreDamaged, StoreUnavailable
from evitrail_workers.database.sections import create_section, open_section, remove_section
from evitrail_workers.store.collection_registry import CollectionRegistry, Listed
from evitrail_workers.store.store import EmptyStore, Store, create_tables

SENT_BEFORE_DROP = "the collection was dropped after this was sent"
# What an open collection may hold: its connections' files, and its snapshots.
_FILES_EACH = 24
_IDLE_SECONDS = 600
_SWEEP_SECONDS = 2
# A PostgreSQL connection remembers every table that it has used, so they are renewed now and then.
_OPENED_BETWEEN_RECONNECTS = 500


class Collections:
    """Opens nothing until it is used. A store that it has closed still works, only unshared."""

    def __init__(self, url: str, most_open: int = Corpus().open_collections) -> None:
        self.url = url
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        is_limited = files != resource.RLIM_INFINITY
        self._most_open = max(1, min(most_open, files // _FILES_EACH)) if is_limited else most_open
        self._default: Store | None = None
        self._registry: CollectionRegistry | None = None
        self._empty: Store | None = None
        # By id, the least recently used first.
        self._open: OrderedDict[str, Store] = OrderedDict()
        self._openings = itertools.count(1)
        self._is_sweeping = False
        self._lock = threading.RLock()

    @property
    def default(self) -> Store:
        """Its database also holds the tables of the whole deployment."""
        with self._lock:
            self._default = self._default or Store(self.url)
            return self._default

    @property
    def opened_id(self) -> str | None:
        return self._default.id if self._default else None

    @property
    def registry(self) -> CollectionRegistry:
        with self._lock:
            self._registry = self._registry or CollectionRegistry(self.default.database)
            return self._registry

    def find(self, name: str) -> Listed:
        if name == DEFAULT_COLLECTION:
            return Listed(name, self.default.id)
        return self.registry.find(name)

    def store(self, name: str, *, create: bool = False) -> Store:
        """The collection as it is now. One that doesn't exist is an `EmptyStore`."""
        if name == DEFAULT_COLLECTION:
            return self.default
        listed = self.registry.find(check_collection(name))
        if listed.id is None and create:
            self.add(name)
            listed = self.registry.find(name)
        return self.store_of(listed)

    def store_of(self, listed: Listed) -> Store:
        with self._lock:
            if listed.id is None:
                self._empty = self._empty or EmptyStore(self.default.database)
                return self._empty
            if store := self._open.get(listed.id):
                self._open.move_to_end(listed.id)
                store.used_at = time.monotonic()
                return store
        # Without the lock, so that opening one never holds up the others.
        opened = self.opened_apart(listed)
        with self._lock:
            store = self._open.setdefault(listed.id, opened)
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep, daemon=True, name="collections").start()
            surplus = list(self._open.values())[: -self._most_open]
        if store is not opened:
            opened.close()
        for each in surplus:
            self.release(each)
        return store

    def opened_apart(self, listed: Listed) -> Store:
        """A store for the caller to close, for work that goes through every collection."""
        assert listed.id is not None
        whole = self.default.database
        if next(self._openings) % _OPENED_BETWEEN_RECONNECTS == 0 and not whole.is_sqlite:
            whole.close()
        store = Store(open_section(whole, listed.id), listed.name)
        store.shared = whole
        return store

    def store_at(self, name: str, at: float) -> Store:
        """The collection that a request of that millisecond was meant for, unless it has gone."""
        if name == DEFAULT_COLLECTION:
            return self.default
        listed = self.registry.find(name)
        if listed.was_dropped_after(at):
            raise CollectionGone
        return self.store_of(listed)

    def add(self, name: str) -> bool:
        """False if it was there. It is whole before it is listed, so a crash leaves no half."""
        if name == DEFAULT_COLLECTION or self.registry.find(check_collection(name)).id:
            return False
        whole = self.default.database
        id = uuid.uuid4().hex
        try:
            create_section(whole, id, partial(create_tables, id))
        except (OSError, StoreUnavailable) as error:
            # Raises if the store is down. Otherwise a worker must not wait for it.
            self.registry.find(name)
            raise Unavailable(f"the collection {name!r} can't be made: {error}") from error
        if not (is_first := self.registry.add(name, id)):
            remove_section(whole, id)
        return is_first

    def drop(self, name: str, at: float) -> str | None:
        """Unlists it, and gives the id whose data is now to be erased. `at` is in milliseconds."""
        id = self.registry.drop(name, at)
        if store := self._open.get(id or ""):
            self.release(store)
        return id

    def open_stores(self) -> list[Store]:
        with self._lock:
            return list(self._open.values())

    def release(self, store: Store) -> None:
        """Frees all that this process holds of a collection, until its next use."""
        with self._lock:
            if self._open.get(store.id) is not store:
                return
            del self._open[store.id]
        store.close()

    def close(self) -> None:
        for store in self.open_stores():
            self.release(store)
        with self._lock:
            for each in filter(None, (self._empty, self._default)):
                each.close()
            self._empty = None

    def _sweep(self) -> None:
        """Runs while any is open. A dropped one's file stays on the disk until it is closed."""
        while True:
            time.sleep(_SWEEP_SECONDS)
            with self._lock:
                if not self._open:
                    self._is_sweeping = False
                    return
            for store in self.open_stores():
                if time.monotonic() - store.used_at > _IDLE_SECONDS or store.database.trouble():
                    self.release(store)


def is_one_collections_fault(error: StoreUnavailable, collection: str) -> bool:
    """Then a worker must not wait for the store, or every other collection would wait too."""
    return isinstance(error, StoreDamaged) and collection != DEFAULT_COLLECTION
