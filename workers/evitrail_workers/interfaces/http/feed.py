"""The trace stream as server-sent events."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from evitrail.errors import Unavailable
from evitrail.traces import TraceEntry
from evitrail_workers.interfaces.service import Service

# A listener that is this far behind loses the oldest entries, and is told how many.
_MOST_WAITING = 10_000
_POLL_SECONDS, _KEEP_ALIVE_SECONDS = 0.1, 15


class Following(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, description="End after this many entries.")] | None = None
    seconds: Annotated[float, Meta(gt=0, le=86_400, description="End after this.")] | None = None
    detail: Annotated[bool, Meta(description="Include each stage's whole ranking.")] = False


class _Inbox:
    """Filled by other threads."""

    def __init__(self) -> None:
        self._entries: deque[TraceEntry] = deque(maxlen=_MOST_WAITING)
        self._lock, self._arrived = threading.Lock(), 0

    def add(self, entries: list[TraceEntry]) -> None:
        with self._lock:
            self._entries += entries
            self._arrived += len(entries)

    def take(self) -> tuple[list[TraceEntry], int]:
        """What is waiting, and how many entries were lost before it."""
        with self._lock:
            entries, arrived, self._arrived = list(self._entries), self._arrived, 0
            self._entries.clear()
        return entries, arrived - len(entries)


async def events(
    service: Service, options: Following, is_stopping: Callable[[], bool]
) -> AsyncIterator[bytes]:
    """Holds every entry that is written after its first line was sent."""
    clock, inbox, left = asyncio.get_running_loop().time, _Inbox(), options.limit
    async with _listening(service, inbox):
        yield b": following\n\n"
        sent_at = clock()
        end_at = sent_at + (options.seconds or float("inf"))
        while left != 0 and clock() < end_at and not is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            entries, missed = inbox.take()
            entries = entries[:left]
            left = None if left is None else left - len(entries)
            if missed:
                yield b"event: missed\ndata: %d\n\n" % missed
            if entries or clock() - sent_at > _KEEP_ALIVE_SECONDS:
                yield b"".join(_event(entry, options) for entry in entries) or b": quiet\n\n"
                sent_at = clock()


def _event(entry: TraceEntry, options: Following) -> bytes:
    shown = entry if options.detail else structs.replace(entry, detail=None)
    return b"data: %s\n\n" % msgspec.json.encode(shown)


@asynccontextmanager
async def _listening(service: Service, inbox: _Inbox) -> AsyncIterator[None]:
    if service.in_process:
        # The list is replaced, not changed, since a query's thread may be going through it.
        recorder = service.in_process.recorder
        recorder.listeners = [*recorder.listeners, inbox.add]
        try:
            yield
        finally:
            recorder.listeners = [each for each in recorder.listeners if each != inbox.add]
        return
    started, done = threading.Event(), threading.Event()
    threading.Thread(target=_follow, args=(service, inbox, started, done), daemon=True).start()
    try:
        while not started.is_set():
            await asyncio.sleep(0.005)
        yield
    finally:
        done.set()


def _follow(
    service: Service, inbox: _Inbox, started: threading.Event, done: threading.Event
) -> None:
    """Goes on from the same place after trouble with Redis."""
    after = None
    while not done.is_set():
        with suppress(Unavailable), service.deployment.monitor() as monitor:
            after = after or monitor.newest_trace_id()
            started.set()
            while not done.wait(_POLL_SECONDS / 2):
                after, entries = monitor.traces_after(after)
                inbox.add(entries)
        started.set()
        done.wait(1)
