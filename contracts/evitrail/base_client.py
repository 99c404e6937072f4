"""What every client does alike, wherever its pipeline runs: it checks events and orders replies."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from msgspec import structs

from evitrail.calls import Call
from evitrail.corpus import ListedDocument
from evitrail.documents import Document, NotStored, Receipt, parse_document
from evitrail.errors import InvalidInput
from evitrail.feedback import (
    Feedback,
    FeedbackEvent,
    FeedbackEvents,
    FeedbackNotStored,
    FeedbackReceipt,
    parse_feedback,
    rejected,
)
from evitrail.operations import PAGE_DOCUMENTS, Operations
from evitrail.operations import QueryEvent as QueryEvent
from evitrail.queries import Query, parse_query
from evitrail.results import Result

T = TypeVar("T")
DocumentEvent = Mapping[str, Any] | Document
OnReceipt = Callable[[Receipt], None]

# What one `ingest` call keeps in flight, which bounds Redis's memory during a bulk load.
_BATCH_DOCUMENTS = 512
_BATCH_CHARACTERS = 8_000_000
_BATCH_FEEDBACK = 500


class BaseClient(Operations, ABC):
    """The blocking methods of `Client` and `Embedded`. One client serves any number of threads."""

    # Whether a server's key confines it.
    has_key = False

    @abstractmethod
    def open(self) -> None:
        """Gets ready for queries and writes, or raises the reason why they would fail."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def collection(self, name: str) -> Self:
        """A client of another collection. It shares this one's connections, and closes with it."""

    @abstractmethod
    def perform(self, call: Call[T]) -> T:
        """Runs one of `Operations`, or an operator's call."""

    @abstractmethod
    def send(self, event: QueryEvent) -> Result:
        """A bad query gets a `rejected` result."""

    @abstractmethod
    def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        """Returns one receipt per event, in order, once all are searchable.

        The good documents are stored even if others are rejected. Unless `check` is false, those
        then raise `NotStored`. `on_receipt` is called with each receipt as it comes.
        """

    @abstractmethod
    def feedback(self, events: FeedbackEvents, *, check: bool = True) -> list[FeedbackReceipt]:
        """Returns one receipt per event, in order, once all are stored.

        The good events are stored even if others are rejected. Unless `check` is false, those
        then raise `FeedbackNotStored`.
        """

    def ask(self, text: str, **fields: Any) -> Result:
        """Takes the fields of a query event."""
        return self.send(query_event(text, fields))

    def delete(self, *ids: str | Iterable[str]) -> list[Receipt]:
        return self.ingest(deletions(ids))

    def all_documents(self, **conditions: Any) -> Iterator[ListedDocument]:
        """Every page of `documents`, which takes the same `filter`, `search` and `principals`."""
        page = None
        while page is None or page.next:
            cursor = page.next if page else None
            page = self.documents(limit=PAGE_DOCUMENTS, cursor=cursor, **conditions)
            yield from page.documents

    def export(self) -> Iterator[Document]:
        """The events that rebuild the collection when they are ingested."""
        page = None
        while page is None or page.next:
            page = self.export_page(page.next if page else None)
            yield from page.documents

    def submit(self, event: QueryEvent) -> Future[Result]:
        """Starts a query. A client that can't have several in flight also finishes it."""
        return _done(self.send(event))

    def send_all(
        self, events: Iterable[QueryEvent | Result], concurrency: int = 8
    ) -> Iterator[Result]:
        """Results in the events' order, with a few in flight at a time. A result passes through.

        Another thread reads `events`, so a result never waits for the next of them.
        """
        running: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
        room = threading.Semaphore(max(0, concurrency - 1))
        abandoned = threading.Event()

        def feed() -> None:
            try:
                for event in events:
                    if abandoned.is_set():
                        return
                    running.put(_done(event) if isinstance(event, Result) else self.submit(event))
                    room.acquire()
                running.put(None)
            except BaseException as error:
                running.put(error)

        threading.Thread(target=feed, daemon=True).start()
        try:
            for call in iter(running.get, None):
                if isinstance(call, BaseException):
                    raise call
                result = call.result()
                room.release()
                yield result
        finally:
            abandoned.set()
            room.release()

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Upload:
    """One call of `ingest`. The client stores each of `batches`, and adds to `stored`."""

    def __init__(
        self,
        documents: Iterable[DocumentEvent],
        *,
        check: bool = True,
        on_receipt: OnReceipt = lambda receipt: None,
    ) -> None:
        self.on_receipt = on_receipt
        self.stored: list[Receipt] = []
        self._events = events_of(documents)
        self._check = check
        # One for each event so far. None stands for an event that was passed on.
        self._refusals: list[Receipt | None] = []

    def batches(self) -> Iterator[list[Document]]:
        batch: list[Document] = []
        characters = 0
        for document in filter(None, map(self._checked, self._events)):
            batch.append(document)
            characters += len(document.body or "")
            if len(batch) == _BATCH_DOCUMENTS or characters > _BATCH_CHARACTERS:
                yield batch
                batch = []
                characters = 0
        if batch:
            yield batch

    def receipts(self) -> list[Receipt]:
        stored = iter(self.stored)
        receipts = [refusal or next(stored) for refusal in self._refusals]
        if self._check and any(receipt.status == "rejected" for receipt in receipts):
            raise NotStored(receipts)
        return receipts

    def _checked(self, event: DocumentEvent) -> Document | None:
        try:
            document = parse_document(event)
        except InvalidInput as error:
            refusal = Receipt(id=stated_id(event, "id", "_id"), status="rejected", error=str(error))
            self._refusals.append(refusal)
            self.on_receipt(refusal)
            return None
        self._refusals.append(None)
        return document


class FeedbackUpload:
    """One call of `feedback`. The client stores each of `batches`, and adds to `stored`."""

    def __init__(self, events: FeedbackEvents, check: bool) -> None:
        self.stored: list[FeedbackReceipt] = []
        self._checked = list(map(_checked_feedback, feedback_events(events)))
        self._check = check

    def batches(self) -> list[list[Feedback]]:
        sound = [each for each in self._checked if isinstance(each, Feedback)]
        return [sound[at : at + _BATCH_FEEDBACK] for at in range(0, len(sound), _BATCH_FEEDBACK)]

    def receipts(self) -> list[FeedbackReceipt]:
        stored = iter(self.stored)
        receipts = [next(stored) if isinstance(each, Feedback) else each for each in self._checked]
        if self._check and any(receipt.error for receipt in receipts):
            raise FeedbackNotStored(receipts)
        return receipts


def feedback_events(events: FeedbackEvents) -> list[FeedbackEvent]:
    """`feedback` also takes one event alone."""
    return [events] if isinstance(events, Mapping | Feedback) else list(events)


def query_event(text: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"text": text} | {name: value for name, value in fields.items() if value is not None}


def checked_query(event: QueryEvent, settings: dict[str, Any]) -> Query | Result:
    """The query with an id and the client's settings, or the result that refuses it."""
    try:
        query = parse_query(event)
    except InvalidInput as error:
        return Result(id=stated_id(event, "id"), status="rejected", error=str(error))
    id = query.id or uuid.uuid4().hex
    return structs.replace(query, id=id, settings=settings | query.settings)


def deletions(ids: Iterable[str | Iterable[str]]) -> list[DocumentEvent]:
    flat = (id for each in ids for id in ([each] if isinstance(each, str) else each))
    return [{"id": id, "deleted": True} for id in flat]


def events_of(documents: Iterable[DocumentEvent]) -> Iterable[DocumentEvent]:
    """`ingest` also takes one event alone."""
    return [documents] if isinstance(documents, Mapping | Document) else documents


def stated_id(event: object, *names: str) -> str:
    """The id of an event that was refused, as text that can be printed."""
    values = (
        event.get(name) if isinstance(event, Mapping) else getattr(event, name, None)
        for name in names
    )
    stated = next((value for value in values if isinstance(value, str | int)), "")
    return str(stated)[:500].encode(errors="replace").decode()


def _checked_feedback(event: FeedbackEvent | FeedbackReceipt) -> Feedback | FeedbackReceipt:
    """The receipt of an event that a server or a reader has already refused passes through."""
    try:
        return event if isinstance(event, FeedbackReceipt) else parse_feedback(event)
    except InvalidInput as error:
        return rejected(error)


def _done(result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
