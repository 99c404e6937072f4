"""Sends a client's events and calls to the HTTP server, which applies the key."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import httpx2
import msgspec
from msgspec import Struct

from evitrail import wire
from evitrail.base_client import OnReceipt
from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document, Receipt
from evitrail.errors import Unavailable
from evitrail.feedback import Feedback, FeedbackReceipt, rejected
from evitrail.http_routes import READ_SECONDS, HttpRequest, request_for
from evitrail.http_session import HttpSession, retry_after
from evitrail.queries import Query
from evitrail.results import Result, Status

T = TypeVar("T")
Event = TypeVar("Event", Document, Feedback)

# The server itself waits a second past the deadline for its workers.
_GRACE_SECONDS = 2.0
_RETRY_AFTER_SECONDS = 1.0
# 422 carries receipts, some of which are refusals.
_ANSWERED = (200, 422)
_TOO_LARGE = 413


class _Receipts(Struct, Generic[T]):
    receipts: list[T]


class _Identity(Struct):
    role: str


class HttpTransport:
    def __init__(self, url: str, key: str | None) -> None:
        self._session = HttpSession(url, key)

    async def open(self) -> None:
        request = HttpRequest("GET", "/me", is_repeatable=True, seconds=READ_SECONDS)
        self._answer(await self._session.send(request, DEFAULT_COLLECTION), _Identity)

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, query: Query, collection: str) -> Result:
        seconds = query.deadline_ms / 1000
        body = wire.encode(query, "json")
        request = HttpRequest("POST", "/query", body=body, is_repeatable=True, seconds=None)
        try:
            async with asyncio.timeout(seconds + _GRACE_SECONDS):
                response = await self._session.send(request, collection, patience=seconds)
        except TimeoutError:
            return _retry_later(query, "failed", "no result came by the deadline", None)
        if result := wire.try_decode(response.content, Result):
            return result
        error = self._session.error_of(response)
        if not isinstance(error, Unavailable):
            raise error
        status: Status = "rejected" if response.status_code == 429 else "failed"
        return _retry_later(query, status, error, retry_after(response))

    async def publish(
        self, documents: Sequence[Document], on_receipt: OnReceipt, collection: str
    ) -> list[Receipt]:
        def refusal(document: Document, cause: Exception) -> Receipt:
            return Receipt(id=document.id, status="rejected", error=str(cause))

        receipts = await self._post("/documents", documents, Receipt, refusal, collection)
        for receipt in receipts:
            on_receipt(receipt)
        return receipts

    async def send_feedback(
        self, events: Sequence[Feedback], collection: str
    ) -> list[FeedbackReceipt]:
        return await self._post(
            "/feedback", events, FeedbackReceipt, lambda _, cause: rejected(cause), collection
        )

    async def perform(self, call: Call[T], collection: str) -> T:
        return self._answer(await self._session.send(request_for(call), collection), call.gives)

    async def _post(
        self,
        path: str,
        events: Sequence[Event],
        kind: type[T],
        refusal: Callable[[Event, Exception], T],
        collection: str,
    ) -> list[T]:
        """A batch that is too large for the server goes in halves."""
        request = HttpRequest("POST", path, body=wire.encode(events, "json"))
        response = await self._session.send(request, collection)
        if response.status_code != _TOO_LARGE:
            return self._answer(response, _Receipts[kind]).receipts  # type: ignore[valid-type]
        if len(events) == 1:
            return [refusal(events[0], self._session.error_of(response))]
        middle = len(events) // 2
        first = await self._post(path, events[:middle], kind, refusal, collection)
        return first + await self._post(path, events[middle:], kind, refusal, collection)

    def _answer(self, response: httpx2.Response, kind: type[T]) -> T:
        if response.status_code in _ANSWERED:
            try:
                return msgspec.json.decode(response.content, type=kind)
            except msgspec.MsgspecError:
                pass
        raise self._session.error_of(response)


def _retry_later(query: Query, status: Status, cause: object, seconds: float | None) -> Result:
    wait_ms = round((seconds or _RETRY_AFTER_SECONDS) * 1000)
    return Result(id=query.id or "", status=status, error=str(cause), retry_after_ms=wait_ms)
