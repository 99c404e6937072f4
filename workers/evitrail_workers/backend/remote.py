"""What the backends share whose pipeline runs elsewhere: a client carries their work."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import evitrail
from evitrail.base_client import DocumentEvent, QueryEvent
from evitrail.calls import Call
from evitrail.documents import Document, Receipt
from evitrail.feedback import FeedbackEvents, FeedbackReceipt
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.traces import TraceEntry
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.traces.totals import Totals

if TYPE_CHECKING:
    from evitrail_workers.traces.log import FinishedRequest

T = TypeVar("T")
ClientType = TypeVar("ClientType", "evitrail.Client", "evitrail.AsyncClient")

_FIRST_PAGE = 100
_LONGEST_PAGE = 10_000
# What a view gets from its owner.
_OPENED = ("_client", "_calling", "_async_client")


class Remote(Backend):
    # Enough to feed many workers.
    batch_characters = 8_000_000

    def __init__(self, config: Config) -> None:
        self.config = config

    def collection(self, name: str) -> Self:
        view = copy.copy(self)
        view.config = self.config.in_collection(name)
        view._owner = self._owner or self
        for opened in _OPENED:
            vars(view).pop(opened, None)
        return view

    def open(self) -> None:
        self._client.open()

    def close(self) -> None:
        if not self._owner:
            self._close_if_opened("_client", "_calling")
            super().close()

    def send(self, event: QueryEvent) -> Result:
        return self._client.send(event)

    def submit(self, event: QueryEvent) -> Future[Result]:
        return self._client.submit(event)

    def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        return self._client.ingest(documents, **options)

    def feedback(self, events: FeedbackEvents, *, check: bool = True) -> list[FeedbackReceipt]:
        return self._client.feedback(events, check=check)

    def serving(self, *, warm: bool) -> "evitrail.AsyncClient":
        return self._async_client

    async def send_async(self, query: Query) -> Result:
        return await self._async_client.send(query)

    async def ingest_async(self, documents: Sequence[Document]) -> list[Receipt]:
        return await self._async_client.ingest(documents, check=False)

    def _perform_elsewhere(self, call: Call[T]) -> T:
        return self._calling.perform(call)

    def requests(self, **conditions: Any) -> Iterator["FinishedRequest"]:
        if self.reaches_store:
            return super().requests(**conditions)
        return self._pages_of_requests(conditions)

    def trace_of(self, request: str, *, wait: bool = True) -> list[TraceEntry]:
        if self.reaches_store:
            return super().trace_of(request, wait=wait)
        return self.perform(Call("trace_of", list[TraceEntry], request=request, wait=wait))

    def totals(self, *, wait: bool = False, of_all: bool = False) -> tuple[dict[str, Totals], int]:
        if self.reaches_store:
            return super().totals(wait=wait, of_all=of_all)
        name = "all_totals" if of_all else "totals"
        return self.perform(Call(name, tuple[dict[str, Totals], int], wait=wait))

    def _pages_of_requests(self, conditions: dict[str, Any]) -> Iterator["FinishedRequest"]:
        """Each page is searched for from the newest request on, so each is longer than the last."""
        from evitrail_workers.traces.log import FinishedRequest

        limit = _FIRST_PAGE
        after = None
        while True:
            call = Call("requests", list[FinishedRequest], limit=limit, after=after, **conditions)
            page = self.perform(call)
            yield from page
            if len(page) < limit:
                return
            after = page[-1].last.key, page[-1].last.started_at
            limit = min(2 * limit, _LONGEST_PAGE)

    @abstractmethod
    def _connect(self, kind: type[ClientType], settings: dict[str, Any]) -> ClientType: ...

    @cached_property
    def _client(self) -> "evitrail.Client":
        if self._owner:
            return self._owner._client.collection(self.collection_name)
        return self._connect(evitrail.Client, self.query_settings)

    @cached_property
    def _calling(self) -> "evitrail.Client":
        """It has no settings to check: those of `reindex` differ from the workers' on purpose."""
        if self._owner:
            return self._owner._calling.collection(self.collection_name)
        return self._connect(evitrail.Client, {})

    @cached_property
    def _async_client(self) -> "evitrail.AsyncClient":
        if self._owner:
            return self._owner._async_client.collection(self.collection_name)
        return self._connect(evitrail.AsyncClient, self.query_settings)
