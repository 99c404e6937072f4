"""The clients of a running deployment: an async one, and a blocking wrapper around it."""

import asyncio
import copy
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from evitrail.base_client import (
    BaseClient,
    DocumentEvent,
    FeedbackUpload,
    QueryEvent,
    Upload,
    checked_query,
    deletions,
    events_of,
    feedback_events,
    query_event,
)
from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.corpus import ListedDocument
from evitrail.documents import Document, Receipt
from evitrail.feedback import FeedbackEvents, FeedbackReceipt
from evitrail.operations import PAGE_DOCUMENTS, Operations
from evitrail.results import Result
from evitrail.transport import transport_for, with_defaults

T = TypeVar("T")


class AsyncClient(Operations):
    """`Client`'s methods for asyncio, but for `send_all`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        key: str | None = None,
        collection: str = DEFAULT_COLLECTION,
        name: str = "evitrail",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`url` is the HTTP server's, with a `key`, or that of Redis, with the deployment's `name`.

        It defaults to EVITRAIL_URL, with EVITRAIL_KEY, and then to EVITRAIL_REDIS_URL.
        `settings` go with every query.
        """
        self.collection_name = check_collection(collection)
        self.query_settings = dict(settings or {})
        url, key = with_defaults(url, key)
        self.has_key = key is not None
        self._transport = transport_for(url, key, name)
        self._is_view = False

    def collection(self, name: str) -> Self:
        view = copy.copy(self)
        view.collection_name = check_collection(name)
        view._is_view = True
        return view

    async def ask(self, text: str, **fields: Any) -> Result:
        return await self.send(query_event(text, fields))

    async def send(self, event: QueryEvent) -> Result:
        query = checked_query(event, self.query_settings)
        if isinstance(query, Result):
            return query
        return await self._transport.ask(query, self.collection_name)

    async def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        upload = Upload(documents, **options)
        for batch in upload.batches():
            upload.stored += await self._transport.publish(
                batch, upload.on_receipt, self.collection_name
            )
        return upload.receipts()

    async def delete(self, *ids: str | Iterable[str]) -> list[Receipt]:
        return await self.ingest(deletions(ids))

    async def feedback(
        self, events: FeedbackEvents, *, check: bool = True
    ) -> list[FeedbackReceipt]:
        upload = FeedbackUpload(events, check)
        for batch in upload.batches():
            upload.stored += await self._transport.send_feedback(batch, self.collection_name)
        return upload.receipts()

    async def perform(self, call: Call[T]) -> T:
        return call.finish(await self._transport.perform(call, self.collection_name))

    async def all_documents(self, **conditions: Any) -> AsyncIterator[ListedDocument]:
        page = None
        while page is None or page.next:
            cursor = page.next if page else None
            page = await self.documents(limit=PAGE_DOCUMENTS, cursor=cursor, **conditions)
            for document in page.documents:
                yield document

    async def export(self) -> AsyncIterator[Document]:
        page = None
        while page is None or page.next:
            page = await self.export_page(page.next if page else None)
            for document in page.documents:
                yield document

    async def open(self) -> None:
        await self._transport.open()

    async def close(self) -> None:
        if not self._is_view:
            await self._transport.close()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client(BaseClient):
    """Runs an `AsyncClient`, whose arguments it takes, on a thread of its own and waits for it."""

    def __init__(
        self,
        url: str | None = None,
        *,
        key: str | None = None,
        collection: str = DEFAULT_COLLECTION,
        name: str = "evitrail",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._client = AsyncClient(
            url, key=key, collection=collection, name=name, settings=settings
        )
        self.collection_name = self._client.collection_name
        self.query_settings = self._client.query_settings
        self.has_key = self._client.has_key
        self._thread = _LoopThread()
        self._is_view = False

    def collection(self, name: str) -> Self:
        view = copy.copy(self)
        view._client = self._client.collection(name)
        view.collection_name = name
        view._is_view = True
        return view

    def open(self) -> None:
        self._thread.run(self._client.open())

    def send(self, event: QueryEvent) -> Result:
        return self._thread.run(self._client.send(event))

    def submit(self, event: QueryEvent) -> Future[Result]:
        return self._thread.start(self._client.send(event))

    def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        # The caller's iterator runs here: it may be slow, or tied to this thread.
        return self._thread.run(self._client.ingest(list(events_of(documents)), **options))

    def feedback(self, events: FeedbackEvents, *, check: bool = True) -> list[FeedbackReceipt]:
        return self._thread.run(self._client.feedback(feedback_events(events), check=check))

    def perform(self, call: Call[T]) -> T:
        return self._thread.run(self._client.perform(call))

    def close(self) -> None:
        if not self._is_view:
            self._thread.run(self._client.close())
            self._thread.stop()


class _LoopThread:
    """An event loop on a thread, which starts on its first use, and again after `stop`."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._pid = os.getpid()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        running = self.start(work)
        try:
            return running.result()
        finally:
            running.cancel()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            # A forked process has the loop, but not the thread that ran it.
            if self._loop is None or self._pid != os.getpid():
                self._loop = asyncio.new_event_loop()
                self._pid = os.getpid()
                threading.Thread(
                    target=_serve, args=[self._loop], daemon=True, name="evitrail"
                ).start()
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def stop(self) -> None:
        loop = self._loop
        self._loop = None
        if loop:
            loop.call_soon_threadsafe(loop.stop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    """The runner cancels whatever is left, so that no caller waits for a loop that has stopped."""
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()
