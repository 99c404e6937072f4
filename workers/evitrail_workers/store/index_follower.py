"""One thread that keeps all of a process's indexes up to date between queries."""

import logging
import threading
from collections.abc import Callable

from evitrail.errors import EvitrailError
from evitrail_workers.store.warmup import POLL_SECONDS

log = logging.getLogger(__name__)

_JOIN_SECONDS = 2.0


class IndexFollower:
    def __init__(self, follow: Callable[[], None]) -> None:
        self._follow = follow
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True, name="follower")
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            try:
                self._follow()
            except Exception as error:
                is_bug = not isinstance(error, EvitrailError | OSError)
                log.warning("the indexes can't follow the store: %s", error, exc_info=is_bug)
