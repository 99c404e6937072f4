"""The client: async over a transport, and a blocking wrapper around it."""

import asyncio
import os
import threading
import uuid
from collections import deque
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from msgspec import structs

from evitrail.documents import Document, NotStored, Receipt, parse_document
from evitrail.errors import InvalidInput
from evitrail.queries import Query, parse_query
from evitrail.results import Result
from evitrail.transport import OnReceipt, StreamTransport, Transport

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
        self.transport = StreamTransport(url, name) if isinstance(url, str) else url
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
        self._starting = threading.Lock()

    def ask(self, text: str, **fields: Any) -> Result:
        return self._run(self._client.ask(text, **fields))

    def send(self, event: QueryEvent) -> Result:
        return self._run(self._client.send(event))

    def send_all(
        self, events: Iterable[QueryEvent | Result], concurrency: int = 8
    ) -> Iterator[Result]:
        """Results in the events' order, with a few in flight at a time. A result passes through."""
        running: deque[Future[Result]] = deque()
        for event in events:
            running.append(
                self._start(
                    _given(event) if isinstance(event, Result) else self._client.send(event)
                )
            )
            while running and (len(running) >= concurrency or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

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

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        running = self._start(work)
        try:
            return running.result()
        finally:
            running.cancel()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=_serve, args=[self._loop], daemon=True, name="evitrail"
                ).start()
            return asyncio.run_coroutine_threadsafe(work, self._loop)


async def _given(result: Result) -> Result:
    return result


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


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
