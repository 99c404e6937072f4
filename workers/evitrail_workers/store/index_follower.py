"""One thread that keeps a process's indexes up to date between queries."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from evitrail.errors import EvitrailError
from evitrail_workers.database import CollectionGone
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.store import Store, StoreState
from evitrail_workers.store.warmup import POLL_SECONDS

log = logging.getLogger(__name__)

_JOIN_SECONDS = 2.0
# Every open collection gets a turn this often.
_TURN_SECONDS = 10
# So many of those that were used since are also watched for changes. A query catches up any other.
_WATCHED = 8

_Turn = tuple[float, StoreState | None]


class IndexFollower:
    def __init__(self, collections: Collections, follow: Callable[[Store | None], None]) -> None:
        """`follow` gives a store's indexes their turn, or with None those of the process's own."""
        self._collections = collections
        self._follow = follow
        # When each had its last turn, and where it stood.
        self._turns: WeakKeyDictionary[Store, _Turn] = WeakKeyDictionary()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True, name="follower")
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with self._guarding(None):
                self._follow(None)
            for place, store in enumerate(reversed(self._collections.open_stores())):
                with self._guarding(store):
                    self._visit(store, may_watch=place < _WATCHED)

    def _visit(self, store: Store, *, may_watch: bool) -> None:
        now = time.monotonic()
        turn_at, seen = self._turns.setdefault(store, (now, None))
        is_due = now - turn_at > _TURN_SECONDS
        is_watched = may_watch and now - store.used_at < _TURN_SECONDS
        if self._closed.is_set() or not (is_due or is_watched):
            return
        state = store.state()
        if is_due or state != seen:
            self._turns[store] = (now, state)
            self._follow(store)

    @contextmanager
    def _guarding(self, store: Store | None) -> Iterator[None]:
        """Closes a dropped collection. Queries report other trouble."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, EvitrailError):
                log.warning("an index can't follow the store", exc_info=True)
            if store and isinstance(error, CollectionGone):
                self._collections.release(store)
