"""The client: async over a transport, and a blocking wrapper around it."""

import asyncio
import os
import threading
import uuid
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import uvloop
from msgspec import structs

from evitrail.documents import Document, NotStored, Receipt, parse_document
from evitrail.errors import InvalidInput
from evitrail.queries import Query, parse_query
from evitrail.results import Result
from evitrail.transport import OnReceipt, Transport

T = TypeVar("T")
QueryEvent = Mapping[str, Any] | Query
DocumentEvent = Mapping[str, Any] | Document

# What one `ingest` call keeps in flight, which bounds Redis's memory during a bulk load.
_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 512, 8_000_000


class AsyncClient:
    def __init__(
        self,
        url: str | Transport | None = None,
        *,
        name: str = "evitrail",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`url` defaults to EVITRAIL_REDIS_URL. `settings` go with every query."""
        url = url or os.environ.get("EVITRAIL_REDIS_URL") or "redis://localhost:6379"
        self.transport = _over_streams(url, name) if isinstance(url, str) else url
        self._settings = dict(settings or {})

    async def ask(self, text: str, **fields: Any) -> Result:
        """Takes the fields of a query event. A bad query gets a `rejected` result."""
        return await self.send({"text": text, **{k: v for k, v in fields.items() if v is not None}})

    async def send(self, event: QueryEvent) -> Result:
        try:
            query = parse_query(event)
        except InvalidInput as error:
            return Result(id=_stated_id(event, "id"), status="rejected", error=str(error))
        settings = self._settings | query.settings
        return await self.transport.ask(
            structs.replace(query, id=query.id or uuid.uuid4().hex, settings=settings)
        )

    async def ingest(
        self,
        documents: Iterable[DocumentEvent],
        *,
        check: bool = True,
        on_receipt: OnReceipt = lambda receipt: None,
    ) -> list[Receipt]:
        """Returns one receipt per event, in order, once all are searchable.

        The good documents are stored even if others are rejected. With `check`, those then raise
        `NotStored`.
        """
        receipts: list[Receipt] = []
        for batch in _batches(
            [documents] if isinstance(documents, Mapping | Document) else documents
        ):
            valid = [item for item in batch if isinstance(item, Document)]
            stored = iter(await self.transport.publish(valid, on_receipt) if valid else [])
            for item in batch:
                receipts.append(next(stored) if isinstance(item, Document) else item)
                if not isinstance(item, Document):
                    on_receipt(item)
        if check and any(receipt.status == "rejected" for receipt in receipts):
            raise NotStored(receipts)
        return receipts

    async def delete(self, *ids: str | Iterable[str]) -> list[Receipt]:
        flat = [id for each in ids for id in ([each] if isinstance(each, str) else each)]
        return await self.ingest({"id": id, "deleted": True} for id in flat)

    async def close(self) -> None:
        await self.transport.close()

    async def __aenter__(self) -> Self:
        await self.transport.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client:
    """`AsyncClient`'s methods, blocking. One client serves any number of threads."""

    def __init__(
        self,
        url: str | Transport | None = None,
        *,
        name: str = "evitrail",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._client = AsyncClient(url, name=name, settings=settings)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting, self._pid = threading.Lock(), os.getpid()

    def ask(self, text: str, **fields: Any) -> Result:
        return self._run(self._client.ask(text, **fields))

    def send(self, event: QueryEvent) -> Result:
        return self._run(self._client.send(event))

    def send_all(
        self, events: Iterable[QueryEvent | Result], concurrency: int = 8
    ) -> Iterator[Result]:
        """Results in the events' order, with a few in flight at a time. A result passes through.

        Another thread reads `events`, so a result never waits for the next of them.
        """
        sending = _Sending(max(1, concurrency))
        threading.Thread(
            target=sending.feed, args=[events, self._start_sending], daemon=True
        ).start()
        try:
            yield from sending.results()
        finally:
            sending.abandon()

    def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        # The caller's iterator runs here: it may be slow, or tied to this thread.
        events = [documents] if isinstance(documents, Mapping | Document) else list(documents)
        return self._run(self._client.ingest(events, **options))

    def delete(self, *ids: str | Iterable[str]) -> list[Receipt]:
        return self._run(self._client.delete(*ids))

    def close(self) -> None:
        self._run(self._client.close())
        loop, self._loop = self._loop, None
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    def __enter__(self) -> Self:
        self._run(self._client.transport.open())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_sending(self, event: QueryEvent | Result) -> Future[Result]:
        return self._start(_given(event) if isinstance(event, Result) else self._client.send(event))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        running = self._start(work)
        try:
            return running.result()
        finally:
            running.cancel()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            # A forked process has the loop, but not the thread that ran it.
            if self._loop is None or self._pid != os.getpid():
                self._loop, self._pid = uvloop.new_event_loop(), os.getpid()
                threading.Thread(
                    target=_serve, args=[self._loop], daemon=True, name="evitrail"
                ).start()
            return asyncio.run_coroutine_threadsafe(work, self._loop)


class _Sending:
    """Calls that one thread starts, and another collects in their order."""

    def __init__(self, concurrency: int) -> None:
        self._running: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
        self._room, self._is_abandoned = threading.Semaphore(concurrency - 1), False

    def feed(self, events: Iterable[T], begin: Callable[[T], Future[Result]]) -> None:
        try:
            for event in events:
                if self._is_abandoned:
                    return
                self._running.put(begin(event))
                self._room.acquire()
            self._running.put(None)
        except BaseException as error:
            self._running.put(error)

    def results(self) -> Iterator[Result]:
        for call in iter(self._running.get, None):
            if isinstance(call, BaseException):
                raise call
            result = call.result()
            self._room.release()
            yield result

    def abandon(self) -> None:
        self._is_abandoned = True
        self._room.release()


async def _given(result: Result) -> Result:
    return result


def _over_streams(url: str, name: str) -> Transport:
    # Importing redis would take a quarter of an in-process command's time.
    from evitrail.stream_transport import StreamTransport

    return StreamTransport(url, name)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    """The runner cancels whatever is left, so that no caller waits for a loop that has stopped."""
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


def _batches(events: Iterable[DocumentEvent]) -> Iterator[list[Document | Receipt]]:
    """Checked documents, with a receipt in the place of each that is refused."""
    batch: list[Document | Receipt] = []
    characters = 0
    for event in events:
        try:
            batch.append(document := parse_document(event))
            characters += len(document.body or "")
        except InvalidInput as error:
            batch.append(
                Receipt(id=_stated_id(event, "id", "_id"), status="rejected", error=str(error))
            )
        if len(batch) == _BATCH_DOCUMENTS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    yield batch


def _stated_id(event: object, *names: str) -> str:
    """The id of an event that was refused, as text that can be printed."""
    values = (
        event.get(name) if isinstance(event, Mapping) else getattr(event, name, None)
        for name in names
    )
    stated = next((value for value in values if isinstance(value, str | int)), "")
    return str(stated)[:500].encode(errors="replace").decode()
