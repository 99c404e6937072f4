"""What the backends share whose pipeline runs elsewhere: a client carries their work."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, Self, TypeVar

import evitrail
from evitrail.base_client import DocumentEvent, QueryEvent
from evitrail.calls import Call
from evitrail.documents import Document, Receipt
from evitrail.feedback import FeedbackEvents, FeedbackReceipt
from evitrail.queries import Query
from evitrail.results import Result
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config

T = TypeVar("T")
ClientType = TypeVar("ClientType", "evitrail.Client", "evitrail.AsyncClient")

# What a view gets from its owner.
_OPENED = ("_client", "_async_client")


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
            self._close_if_opened("_client")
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
        return self._client.perform(call)

    @abstractmethod
    def _connect(self, kind: type[ClientType]) -> ClientType: ...

    @cached_property
    def _client(self) -> "evitrail.Client":
        if self._owner:
            return self._owner._client.collection(self.collection_name)
        return self._connect(evitrail.Client)

    @cached_property
    def _async_client(self) -> "evitrail.AsyncClient":
        if self._owner:
            return self._owner._async_client.collection(self.collection_name)
        return self._connect(evitrail.AsyncClient)
