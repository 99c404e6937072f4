"""Whether this process is getting further with its work, which tells slow from stuck."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
# For each thread that is at a piece of work, the time from which it counts as stalled.
_quiet_from: dict[int, float] = {}
# One token for each wait under way. A restart would not shorten them.
waits: set[object] = set()


def feed(next_seconds: float = 0.0) -> None:
    """Notes that the work got further, and how long its next step may take.

    A thread that is not watched may be helping any that is, so it speaks for them all.
    """
    own = threading.get_ident()
    with _lock:
        for thread in [own] if own in _quiet_from else _quiet_from:
            _quiet_from[thread] = max(_quiet_from[thread], time.monotonic() + next_seconds)


@contextmanager
def waiting() -> Iterator[None]:
    """Surrounds a step that may rightly take any time, such as a download."""
    token = object()
    waits.add(token)
    try:
        yield
    finally:
        feed()
        waits.discard(token)


@contextmanager
def watching() -> Iterator[None]:
    """Surrounds one piece of work. Outside it, the thread is idle and so not stalled."""
    own = threading.get_ident()
    with _lock:
        _quiet_from[own] = time.monotonic()
    try:
        yield
    finally:
        with _lock:
            _quiet_from.pop(own, None)


def is_watched() -> bool:
    """Whether the calling thread is at a piece of work."""
    return threading.get_ident() in _quiet_from


def stalled_seconds(thread: int | None = None) -> float:
    """Of that thread, or else of the one that has been stalled longest."""
    now = time.monotonic()
    times = [at for each, at in _quiet_from.copy().items() if thread in (None, each)]
    return 0.0 if waits else now - min([now, *times])
