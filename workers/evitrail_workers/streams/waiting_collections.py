"""Lets other collections' documents pass a bulk load on the one documents stream."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.streams import GROUP
from evitrail_workers.models import watchdog
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.worker_connection import WorkerConnection

if TYPE_CHECKING:
    from evitrail_workers.streams.document_consumer import DocumentConsumer

_LOOK_SECONDS = 0.05
_READ_AT_ONCE = 64
# Reading ahead pauses after this long, so that those already found get their turn.
_READING_SECONDS = 0.2
_TURN_EVENTS = 16
# With this as its least idle time, XCLAIM takes only an entry that nobody holds.
_FOR_EVER_MS = 2**40


class Turns:
    """Keeps a worker's two threads from working on one collection, and so out of its order."""

    def __init__(self) -> None:
        # While the leader holds it, the second thread has no entries.
        self.pause = threading.Lock()
        # The ids of the entries that the second thread has.
        self.passing: set[str] = set()
        self._leading: bytes | None = None
        self._following: bytes | None = None
        self._changed = threading.Condition()

    def lead(self, collection: bytes) -> None:
        """The leader has this collection, until it takes another."""
        with self._changed:
            self._leading = collection
            self._changed.wait_for(lambda: self._following != collection)

    @contextmanager
    def following(self, collection: bytes) -> Iterator[bool]:
        """The second thread's turn. Says whether it may have this collection."""
        with self.pause:
            with self._changed:
                self._following = None if collection == self._leading else collection
            try:
                yield self._following is not None
            finally:
                with self._changed:
                    self._following = None
                    self.passing = set()
                    self._changed.notify_all()


class WaitingCollections(Consumer):
    """While its leader is busy with one collection, it gives the others a few events each in turn.

    It takes only a collection's oldest events, so none passes an earlier one of its own. It claims
    them in the leader's name, so a crash is handled as for any other entry.
    """

    def __init__(self, leader: "DocumentConsumer") -> None:
        super().__init__(leader.part, leader.topology, leader.clock)
        self.name = leader.name
        self.is_stopping = leader.is_stopping
        leader.followers.append(self)
        self._leader = leader
        # Each collection's entries that were seen. The first collection has the next turn.
        self._waiting: dict[bytes, deque[str]] = {}
        self._read_up_to = "0-0"

    def consume(self, connection: WorkerConnection) -> None:
        self.connection = connection
        self._forget()
        while self.can_read:
            if self._leader.busy_seconds() < _LOOK_SECONDS:
                if self._waiting and not connection.call("XLEN", self.stream):
                    self._forget()
                time.sleep(_LOOK_SECONDS)
                continue
            has_more = self._read_ahead()
            if not self._take_turn() and not has_more:
                time.sleep(_LOOK_SECONDS)

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        return self._leader.answers(entries)

    def give_up(self, entry: Entry, error: str) -> Handoff:
        return self._leader.give_up(entry, error)

    def watched(self, entries: Sequence[Entry]) -> AbstractContextManager[object]:
        """If this thread is stuck, the worker is. The next one takes its entries one by one."""
        return watchdog.watching()

    def _forget(self) -> None:
        self._waiting = {}
        self._read_up_to = "0-0"

    def _read_ahead(self) -> bool:
        """Notes each new entry once. Says whether there are more."""
        until = time.monotonic() + _READING_SECONDS
        while entries := self.connection.entries_after(
            self.stream, self._read_up_to, _READ_AT_ONCE
        ):
            for entry in entries:
                self._waiting.setdefault(stated_collection(entry), deque()).append(entry.id)
            self._read_up_to = entries[-1].id
            if time.monotonic() > until:
                return True
        return False

    def _take_turn(self) -> bool:
        self._forget_finished()
        for name in list(self._waiting):
            ids = self._waiting.pop(name)
            with self._leader.turns.following(name) as is_free:
                if entries := self._claim_oldest(ids) if is_free else []:
                    self.process(entries)
            if ids:
                self._waiting[name] = ids
            if entries:
                return True
        return False

    def _forget_finished(self) -> None:
        for first in self.connection.entries(self.stream, "-", "+", "COUNT", 1):
            for ids in self._waiting.values():
                while ids and Entry(self.stream, ids[0], {}).position < first.position:
                    ids.popleft()

    def _claim_oldest(self, ids: deque[str]) -> list[Entry]:
        """Stops at the first that a worker holds. Those that have left the stream are forgotten."""
        claimed: list[Entry] = []
        while len(claimed) < min(len(ids), _TURN_EVENTS):
            id = ids[len(claimed)]
            claim = ("XCLAIM", self.stream, GROUP, self.name, _FOR_EVER_MS, id, "FORCE")
            if any(found := self.connection.call(*claim)):
                claimed.append(Entry.of(self.stream, *found[0]))
                self._leader.turns.passing.add(id)
            elif self.connection.entries(self.stream, id, id):
                break
            else:
                del ids[len(claimed)]
        return claimed


def stated_collection(entry: Entry) -> bytes:
    """Unchecked, for grouping entries."""
    return entry.fields.get(b"collection", DEFAULT_COLLECTION.encode())
