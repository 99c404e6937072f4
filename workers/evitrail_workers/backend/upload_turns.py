"""Shares a server's room for uploads, so that one collection's bulk load can't take all of it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
_IN_ONE_COLLECTION = 2
_IN_ALL = 8


class UploadTurns:
    def __init__(self) -> None:
        self._all = asyncio.Semaphore(_IN_ALL)
        self._each: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        # Threads of their own, so that an upload never holds up a query.
        self._threads = ThreadPoolExecutor(_IN_ALL, "upload")

    @asynccontextmanager
    async def turn(self, collection: str) -> AsyncIterator[None]:
        own = self._each.setdefault(collection, asyncio.Semaphore(_IN_ONE_COLLECTION))
        async with own, self._all:
            yield

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)
