"""Sends a client's events over Redis streams, and waits for their replies."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
import redis

from evitrail import wire
from evitrail.base_client import OnReceipt
from evitrail.calls import Call as OperationCall
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.compression import uncompressed
from evitrail.documents import Document, Receipt
from evitrail.errors import Unavailable
from evitrail.feedback import Feedback, FeedbackReceipt
from evitrail.lane_router import LaneRouter
from evitrail.queries import Query
from evitrail.reply_router import Call, RedisFull, ReplyRouter
from evitrail.results import Result, Status
from evitrail.streams import GROUP, Keys, live_workers, milliseconds, pairs

T = TypeVar("T")

_GRACE_SECONDS = 1.0
_RETRY_AFTER_MS = 1_000
# Ingest gives up after this long with no Redis, or with no ingest worker.
_PATIENCE_SECONDS = 30
_CHECK_SECONDS = 1.0
_WAITING = "; the events wait in Redis for one"
_RESULT = msgspec.msgpack.Decoder(Result)
_RECEIPT = msgspec.msgpack.Decoder(Receipt)
_FEEDBACK_RECEIPT = msgspec.msgpack.Decoder(FeedbackReceipt)


class StreamTransport:
    def __init__(self, url: str, name: str) -> None:
        self._url = url
        self._name = name
        self._keys = Keys(name)
        self._last_lanes: LaneRouter | None = None

    @property
    def _lanes(self) -> LaneRouter:
        """A client may outlive its event loop, as it does over two calls of `asyncio.run`."""
        if self._last_lanes is None or self._last_lanes.loop is not asyncio.get_running_loop():
            self._last_lanes = LaneRouter(self._url, self._name)
        return self._last_lanes

    @property
    def _router(self) -> ReplyRouter:
        return self._lanes.first

    async def open(self) -> None:
        await self._lanes.open()

    async def close(self) -> None:
        lanes, self._last_lanes = self._lanes, None
        await lanes.close()

    async def ask(self, query: Query, collection: str = DEFAULT_COLLECTION) -> Result:
        lanes = self._lanes
        await lanes.open()
        copies = lanes.ask(collection=collection, accept="zstd", data=wire.encode(query))
        try:
            async with asyncio.timeout(query.deadline_ms / 1000 + _GRACE_SECONDS):
                return _RESULT.decode(uncompressed(await copies[0].reply))
        except RedisFull as error:
            return _retry_later(query, "rejected", error)
        except TimeoutError:
            call = copies[-1]
            await self._withdraw(call)
            cause = call.router.trouble or "no result came by the deadline; see `evitrail status`"
            return _retry_later(query, "failed", cause)
        finally:
            lanes.forget(copies)

    async def publish(
        self,
        documents: Sequence[Document],
        on_receipt: OnReceipt,
        collection: str = DEFAULT_COLLECTION,
    ) -> list[Receipt]:
        await self.open()
        # A resend keeps its first time, so that it can't overtake an event that was sent after it.
        accepted = round(await self._now() * 1000)
        calls = [
            self._router.send(
                self._keys.documents,
                collection=collection,
                data=wire.encode(document),
                accepted=accepted + at,
            )
            for at, document in enumerate(documents)
        ]
        try:
            receipts = []
            for at in range(len(calls)):
                receipts.append(_RECEIPT.decode(await self._receipt(calls, at)))
                on_receipt(receipts[-1])
            return receipts
        finally:
            for call in calls:
                self._router.forget(call)

    async def send_feedback(
        self, events: Sequence[Feedback], collection: str = DEFAULT_COLLECTION
    ) -> list[FeedbackReceipt]:
        await self.open()
        calls = [
            self._router.send(self._keys.feedback, collection=collection, data=wire.encode(each))
            for each in events
        ]
        try:
            replies = [await self._receipt(calls, at) for at in range(len(calls))]
            return list(map(_FEEDBACK_RECEIPT.decode, replies))
        finally:
            for call in calls:
                self._router.forget(call)

    async def perform(self, call: OperationCall[T], collection: str) -> T:
        """Has an ingest worker run an operation."""
        await self.open()
        calls = [self._router.send(self._keys.calls, collection=collection, data=call.encode())]
        try:
            reply = await self._receipt(calls, 0)
        except BaseException:
            await self._withdraw(calls[0])
            raise
        finally:
            self._router.forget(calls[0])
        return call.answer_in(reply)

    async def _receipt(self, calls: list[Call], at: int) -> bytes:
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while True:
            call = calls[at]
            cause = self._router.trouble
            if not call.reply.done():
                await asyncio.wait([call.reply], timeout=_CHECK_SECONDS)
            try:
                if call.reply.done():
                    return call.reply.result()
                if await self._is_being_served(calls[at:]):
                    give_up_at = time.monotonic() + _PATIENCE_SECONDS
            except RedisFull as full:
                cause = full
                await asyncio.sleep(_CHECK_SECONDS)
                self._send_refused_again(calls)
            if time.monotonic() > give_up_at:
                raise cause or Unavailable(
                    "no ingest worker is running"
                    + (_WAITING if call.stream != self._keys.calls else "")
                )

    def _send_refused_again(self, calls: list[Call]) -> None:
        for at, call in enumerate(calls):
            if call.reply.done() and call.reply.exception():
                self._router.forget(call)
                calls[at] = self._router.send(call.stream, **call.fields)

    async def _is_being_served(self, calls: list[Call]) -> bool:
        """Also resends events that Redis has lost."""
        router = self._router
        first = calls[0]
        try:
            beats = pairs(await router.call("HGETALL", self._keys.workers))
            workers = live_workers(beats, milliseconds(await router.call("TIME")))
            if (id := first.entry_id) and not await self._is_kept(first.stream, id):
                await asyncio.wait([first.reply], timeout=_CHECK_SECONDS)
                for call in () if first.reply.done() else calls:
                    self._router.resend(call)
        except (redis.RedisError, OSError):
            return False
        return any(beat.part == "ingest" for beat in workers.values())

    async def _is_kept(self, stream: str, id: bytes) -> bool:
        """An entry that a worker holds isn't fetched, since it may be a whole file."""
        with suppress(redis.ResponseError):  # There may be no group yet.
            if await self._router.call("XPENDING", stream, GROUP, id, id, 1):
                return True
        return bool(await self._router.call("XRANGE", stream, id, id))

    async def _now(self) -> float:
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up_at:
            with suppress(redis.RedisError, OSError):
                return milliseconds(await self._router.call("TIME"))
            await asyncio.sleep(0.2)
        raise self._router.trouble or Unavailable("Redis does not answer")

    async def _withdraw(self, call: Call) -> None:
        """Keeps a stream bounded while no worker reads it."""
        if call.entry_id:
            with suppress(redis.RedisError, OSError):
                await asyncio.wait_for(call.router.call("XDEL", call.stream, call.entry_id), 0.05)


def _retry_later(query: Query, status: Status, cause: object) -> Result:
    return Result(
        id=query.id or "", status=status, error=str(cause), retry_after_ms=_RETRY_AFTER_MS
    )
