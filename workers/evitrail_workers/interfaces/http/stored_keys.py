"""A server's view of the keys in the store: those that it has met, kept current by a thread.

A key is read from the store on its first use, so a new one works at once. After that it costs one
dictionary lookup. The thread reads one row, and reads the known keys again when that has changed.
"""

import asyncio
import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from evitrail.calls import Call
from evitrail.errors import EvitrailError, Unavailable
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.keys import FoundKeys
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.store.keys import KeyState

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
# While the store can't be read, what it last said holds for this long. That outlasts a hiccup,
# and bounds the life of a key that was removed meanwhile.
GRACE_SECONDS = 10.0
_LOOKUP_SECONDS = 5.0
_SILENT = "the store doesn't answer"


class Holder(NamedTuple):
    """Whoever has shown a key, and its own rate limit if it has one."""

    sha256: str
    caller: Caller
    requests_per_second: float | None


class StoredKeys:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Whether the store has ever had a key. None until it has been read, and never unset.
        self.is_required: bool | None = None
        self.trouble = _SILENT
        self.known: dict[str, Holder] = {}
        self._nonce: int | None = None
        self._confirmed_at = -math.inf
        # Otherwise a key could be read, then removed and looked for, and only then become known.
        self._reading = threading.Lock()
        # One thread, so that made-up keys can't take the threads or connections of queries.
        self._lookups = ThreadPoolExecutor(1, "keys")
        self._tried = threading.Event()
        self._closed = threading.Event()
        self._follower = threading.Thread(target=self._follow, name="keys", daemon=True)

    @property
    def is_current(self) -> bool:
        return time.monotonic() - self._confirmed_at < GRACE_SECONDS

    def start(self) -> None:
        """Returns once the store has been tried."""
        self._follower.start()
        self._tried.wait(GRACE_SECONDS)

    def close(self) -> None:
        self._closed.set()
        self._lookups.shutdown(wait=False, cancel_futures=True)
        if self._follower.is_alive():
            self._follower.join(1)

    async def look_up(self, sha256: str) -> Holder | None:
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return await asyncio.wrap_future(self._lookups.submit(self._learn, sha256))
        except TimeoutError:
            raise Unavailable(_SILENT) from None

    def refresh(self) -> None:
        with self._reading:
            asked_at = time.monotonic()
            state = self._backend.perform(Call("key_state", KeyState))
            self.is_required = self.is_required or state.is_required
            if state.nonce != self._nonce:
                self.known = self._find(list(self.known))
                self._nonce = state.nonce
            self._confirmed_at = asked_at

    def _learn(self, sha256: str) -> Holder | None:
        if not self._reading.acquire(timeout=_LOOKUP_SECONDS):
            raise Unavailable(_SILENT)
        try:
            if found := self._find([sha256]):
                self.is_required = True
                self.known |= found
            return found.get(sha256)
        finally:
            self._reading.release()

    def _find(self, hashes: list[str]) -> dict[str, Holder]:
        found = self._backend.perform(Call("find_keys", FoundKeys, hashes=hashes))
        return {
            sha256: Holder(sha256, Caller.of(key.name, key), key.requests_per_second)
            for sha256, key in found.by_hash.items()
        }

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                self.refresh()
                self.trouble = _SILENT
            # Whatever goes wrong, the keys must be followed again when it has passed.
            except Exception as error:
                if self.trouble == _SILENT:
                    is_known = isinstance(error, EvitrailError | OSError)
                    log.warning("the store's keys can't be read: %s", error, exc_info=not is_known)
                self.trouble = str(error)
            self._tried.set()
            self._closed.wait(POLL_SECONDS)
