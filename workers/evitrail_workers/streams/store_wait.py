"""Notices that this process's writes are waiting for the store, as they do for another's lock."""

import threading
import time

import sqlalchemy as sql

from evitrail_workers.models import watchdog

_NOTICEABLE_SECONDS = 5


class StoreWait:
    """Times the process's statements. A worker is not stuck while one of them runs."""

    def __init__(self) -> None:
        self._began_at: dict[threading.Thread, float] = {}
        sql.event.listen(sql.Engine, "before_cursor_execute", self._begin)
        sql.event.listen(sql.Engine, "after_cursor_execute", self._end)
        sql.event.listen(sql.Engine, "handle_error", self._end)

    def trouble(self) -> str | None:
        now = time.monotonic()
        seconds = now - min(self._began_at.copy().values(), default=now)
        if seconds < _NOTICEABLE_SECONDS:
            return None
        return f"writes have waited {seconds:.0f} s for the store; another writer may hold its lock"

    def _begin(self, *_: object) -> None:
        thread = threading.current_thread()
        self._began_at[thread] = time.monotonic()
        watchdog.waits.add(thread)

    def _end(self, *_: object) -> None:
        thread = threading.current_thread()
        now = time.monotonic()
        was_long = now - self._began_at.pop(thread, now) > _NOTICEABLE_SECONDS
        # Another thread's quick statements say nothing about the entry in hand.
        if was_long or watchdog.is_watched():
            watchdog.feed()
        watchdog.waits.discard(thread)
