"""What one worker's consumers share, as each of them serves a lane on a thread of its own."""

import os
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from evitrail_workers.models import watchdog
from evitrail_workers.streams.load_shedding import LaneLoad

_TIMED_BATCHES = 15


class Replica:
    def __init__(self) -> None:
        # In the consumer groups, and in the hashes of heartbeats.
        self.name = name_prefix(os.getpid()) + uuid.uuid4().hex[:6]
        # A median that starts from nothing, so that one pause doesn't look like overload.
        self.costs_ms = deque([0.0] * 3, maxlen=_TIMED_BATCHES)
        self.loads: dict[int, LaneLoad] = {}
        # The thread that is at an entry, and since when.
        self._work: tuple[int, float] | None = None
        self._queue: deque[threading.Lock] = deque()
        self._queueing = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One lane works at a time, in the order in which they ask. A plain lock has no order."""
        own = threading.Lock()
        with self._queueing:
            if self._queue:
                own.acquire()
            self._queue.append(own)
        own.acquire()
        try:
            yield
        finally:
            self._work = None
            with self._queueing:
                self._queue.popleft()
                if self._queue:
                    self._queue[0].release()

    def begin_entry(self) -> None:
        self._work = (threading.get_ident(), time.monotonic())

    def busy_seconds(self) -> float:
        """For how long it has been at the present entry."""
        work = self._work
        return time.monotonic() - work[1] if work else 0.0

    def stalled_seconds(self) -> float:
        """For how long it has got no further with that entry."""
        work = self._work
        return watchdog.stalled_seconds(work[0]) if work else 0.0


def name_prefix(pid: int) -> str:
    """How the names of this process's replicas begin."""
    return f"{socket.gethostname()}:{pid}:"
