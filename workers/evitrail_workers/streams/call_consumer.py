"""Consumes the calls stream, for clients that reach Redis and not the store.

It runs beside each ingest worker, and gives each call a thread, so a slow one holds up no other
call and no write. A call is begun at most once: a second `drop_collection` could undo later writes.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

import redis

from evitrail.calls import failing
from evitrail.errors import EvitrailError, InvalidInput, Unavailable
from evitrail.streams import GROUP, live_workers, pairs
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.follower import Follower
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.worker_connection import REDIS_ERRORS

log = logging.getLogger(__name__)

# Takes a call and its collection, and gives the reply.
Perform = Callable[[bytes, str], bytes]

_AT_ONCE = 16
# A call that has waited this long is not begun, since its caller may have gone.
_STALE_MS = 60_000
_RETRY_SECONDS = 0.1
_LOOK_SECONDS = 1.0
_MOST_PENDING = 1_000
_DRAIN_SECONDS = 5
_TOO_OLD = "no worker finished this call in time; if one began it, it may be partly done"
_INTERRUPTED = "the worker stopped during this call, so it may be partly done"
_ANSWER_LOST = "this call was made, but Redis lost its answer"


class CallConsumer(Follower):
    batch_limit = 1

    def __init__(self, leader: Consumer, perform: Perform) -> None:
        super().__init__(leader, leader.keys.calls)
        self._perform = perform
        self._room = threading.Semaphore(_AT_ONCE)
        self._running: dict[str, threading.Thread] = {}
        self._look_at = 0.0

    def before_read(self) -> None:
        # Under steady traffic it is never idle.
        if time.monotonic() > self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            self.should_claim = True
        super().before_read()

    def on_idle(self) -> None:
        self.group_has_pending = bool(self._abandoned())

    def process(self, entries: Sequence[Entry], attempts: int = 0) -> None:
        for entry in entries:
            self._room.acquire()
            thread = threading.Thread(target=self._serve, args=[entry], name="call", daemon=True)
            self._running[entry.id] = thread
            thread.start()

    def drain(self) -> None:
        """Gives the calls in hand a moment to finish."""
        until = time.monotonic() + _DRAIN_SECONDS
        for thread in list(self._running.values()):
            thread.join(max(0, until - time.monotonic()))

    def _claim_abandoned(self) -> None:
        """The usual claim would stop at the first entry that is running here."""
        for id, idle_ms in self._abandoned():
            # Of two workers that claim it, the second finds it no longer idle.
            claimed = self.connection.call("XCLAIM", self.stream, GROUP, self.name, idle_ms, id)
            self.process([Entry.of(self.stream, *each) for each in claimed])

    def _abandoned(self) -> list[tuple[bytes, int]]:
        """Entries of dead workers, and its own that were lost with a read, and their idle times."""
        # Taken first, since an entry may finish meanwhile.
        running = set(self._running)
        pending = self.connection.call("XPENDING", self.stream, GROUP, "-", "+", _MOST_PENDING)
        if not (pending := [each for each in pending if each[0].decode() not in running]):
            return []
        beats = pairs(self.connection.call("HGETALL", self.keys.workers))
        others = live_workers(beats, self.clock()).keys() - {self.name}
        return [(id, idle) for id, holder, idle, _ in pending if holder.decode() not in others]

    def _serve(self, entry: Entry) -> None:
        try:
            self._hand_off(entry, self._reply(entry))
        finally:
            self._running.pop(entry.id, None)
            self._room.release()

    def _reply(self, entry: Entry) -> bytes | None:
        """None for a copy of a call that is still to be answered."""
        try:
            if self.clock() - entry.added_at > _STALE_MS:
                raise Unavailable(_TOO_OLD)
            first = self._first_copy(entry)
            if first is None:
                return self._perform(entry.data, entry.collection)
            if first == entry.id:
                raise Unavailable(_INTERRUPTED)
            if self.connection.entries(self.stream, first, first):
                return None
            raise Unavailable(_ANSWER_LOST)
        except EvitrailError as error:
            return failing(error)
        except redis.RedisError as error:
            return failing(Unavailable(f"the worker can't use Redis: {error}"))
        # A library's panic, or its call of exit(), is the call's failure too.
        except BaseException as error:
            log.error("a call failed", exc_info=error)
            return failing(Unavailable("internal error; the ingest worker's log has the cause"))

    def _first_copy(self, entry: Entry) -> str | None:
        """The id of the entry from which this call was begun, if it was. A client resends calls."""
        if not (reply_to := entry.text(b"reply_to")):
            raise InvalidInput("a call needs 'reply_to'")
        mark = f"{self.stream}:{reply_to}:{entry.text(b'tag') or entry.id}"
        first = self.connection.call("SET", mark, entry.id, "NX", "GET", "PX", 2 * _STALE_MS)
        return first and first.decode()

    def _hand_off(self, entry: Entry, reply: bytes | None) -> None:
        """Waits for the next connection, since the work must not be done again."""
        handoff = Handoff(
            entry=entry,
            reply_to=None if reply is None else entry.text(b"reply_to"),
            tag=entry.text(b"tag"),
            payload=reply or b"",
        )
        while True:
            connection = self.connection
            try:
                return connection.hand_off([handoff])
            except REDIS_ERRORS as error:
                connection.fail(error)
                if self.is_stopping:
                    return None
                time.sleep(_RETRY_SECONDS)
