"""The trace stream as server-sent events."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from evitrail.traces import TraceEntry
from evitrail_workers.backend.base import Backend

# A listener that is this far behind loses the oldest entries, and is told how many.
_MOST_WAITING = 10_000
_POLL_SECONDS = 0.1
_KEEP_ALIVE_SECONDS = 15


class Following(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, description="End after this many entries.")] | None = None
    seconds: Annotated[float, Meta(gt=0, le=86_400, description="End after this.")] | None = None
    detail: Annotated[bool, Meta(description="Include each stage's whole ranking.")] = False


class _Inbox:
    """One collection's entries, which other threads add."""

    def __init__(self, collection: str) -> None:
        self._collection = collection
        self._entries: deque[TraceEntry] = deque(maxlen=_MOST_WAITING)
        self._lock = threading.Lock()
        self._arrived = 0

    def add(self, entries: list[TraceEntry]) -> None:
        own = [entry for entry in entries if entry.collection == self._collection]
        with self._lock:
            self._entries += own
            self._arrived += len(own)

    def take(self) -> tuple[list[TraceEntry], int]:
        """What is waiting, and how many entries were lost before it."""
        with self._lock:
            entries = list(self._entries)
            lost = self._arrived - len(entries)
            self._arrived = 0
            self._entries.clear()
        return entries, lost


async def events(
    backend: Backend, options: Following, is_stopping: Callable[[], bool]
) -> AsyncIterator[bytes]:
    """Holds every entry that is written after its first line was sent."""
    clock = asyncio.get_running_loop().time
    inbox = _Inbox(backend.collection_name)
    left = options.limit
    async with backend.listening(inbox.add):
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
