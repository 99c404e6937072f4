"""The one file that knows FastStream: it passes a stream's batches to a consumer."""

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode

import redis
import uvloop
from faststream import AckPolicy, StreamMessage
from faststream.exceptions import StopConsume
from faststream.redis import RedisBroker, StreamSub

from evitrail.connection import TIMEOUTS
from evitrail.streams import GROUP
from evitrail_workers.streams.handoff import Entry

if TYPE_CHECKING:
    from evitrail_workers.streams.consumer import Consumer


def subscribe(consumer: "Consumer") -> None:
    """Returns once the consumer's connection has failed, or the worker is stopping."""
    uvloop.run(_Subscription(consumer).run())


class _Subscription:
    """Runs one FastStream subscriber after another.

    A subscriber's batch size is fixed, and it never pauses between reads. So it is replaced when
    the size is off by a factor of two, and when an idle worker may have entries to take over.
    """

    def __init__(self, consumer: "Consumer") -> None:
        self._consumer = consumer
        self._beat_seconds = consumer.connection.beat_seconds
        options: dict[str, Any] = {"logger": self, "apply_types": False, "serializer": None}
        self._broker = RedisBroker(_with_plain_replies(consumer.connection.url), **options)
        self._has_stopped = asyncio.Event()
        self._size = 0
        self._is_idle = True

    async def run(self) -> None:
        asyncio.get_running_loop().set_exception_handler(_report_unless_redis)
        await self._broker.connect()
        try:
            while self._consumer.can_read:
                self._consumer.before_read()
                try:
                    await self._read_batches()
                # A subscriber starts with XGROUP CREATE, which a full Redis refuses.
                except redis.OutOfMemoryError:
                    await self._read_one()
        finally:
            await self._broker.stop()

    def log(self, level: int, message: object, *, exc_info: object = None, **_: object) -> None:
        """FastStream tells only its logger of a failed read, then sleeps 5 s or stops for good."""
        # Stopping a subscriber closes its connection under a read, which is no failure of Redis.
        if level >= logging.ERROR and exc_info and not self._has_stopped.is_set():
            self._consumer.connection.fail(redis.ConnectionError(str(exc_info)))
            self._has_stopped.set()

    async def _read_batches(self) -> None:
        self._size = self._consumer.read_size
        self._has_stopped.clear()
        subscriber = self._subscriber(batch=True)
        subscriber(self._on_batch)
        await subscriber.start()
        while not self._has_stopped.is_set() and self._consumer.can_read:
            self._is_idle = True
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_stopped.wait(), self._beat_seconds)
            if self._is_idle:
                self._consumer.on_idle()
                if self._consumer.group_has_pending:
                    # This abandons a read. Whatever that was just given is claimed back.
                    self._consumer.should_claim = True
                    break
        self._has_stopped.set()
        await subscriber.stop()

    async def _read_one(self) -> None:
        if message := await self._subscriber(batch=False).get_one(timeout=self._beat_seconds):
            raw = message.raw_message
            entry = Entry(raw["channel"], raw["message_ids"][0].decode(), raw["data"])
            self._consumer.process([entry])

    def _subscriber(self, batch: bool) -> Any:
        stream = StreamSub(
            self._consumer.stream,
            group=GROUP,
            consumer=self._consumer.name,
            batch=batch,
            max_records=self._size,
            polling_interval=round(self._beat_seconds * 1000),
        )
        return self._broker.subscriber(
            stream=stream,
            parser=_parse,
            decoder=_entries,
            ack_policy=AckPolicy.MANUAL,
            no_reply=True,
            persistent=False,
        )

    async def _on_batch(self, entries: Any) -> None:
        """Works on the loop's own thread: a hop to another would cost more than most stages do."""
        consumer = self._consumer
        self._is_idle = False
        try:
            consumer.process(entries)
            if consumer.can_read:
                consumer.before_read()
        except Exception as error:
            consumer.connection.fail(error)
        is_too_large = len(entries) >= 2 * consumer.read_size
        is_too_small = len(entries) == self._size and consumer.read_size >= 2 * self._size
        if is_too_large or is_too_small or not consumer.can_read:
            self._has_stopped.set()
            raise StopConsume


def _report_unless_redis(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A read that fails as its subscriber stops is left unretrieved. The heartbeat tells of it."""
    if not isinstance(context.get("exception"), redis.RedisError):
        loop.default_exception_handler(context)


def _with_plain_replies(url: str) -> str:
    """The URL with the options of our other connections."""
    address, _, query = url.partition("?")
    options = {**TIMEOUTS, **dict(parse_qsl(query)), "protocol": 2}
    options.pop("decode_responses", None)
    return f"{address}?{urlencode(options)}"


async def _parse(raw: Any) -> Any:
    return StreamMessage(raw_message=raw, body=b"", message_id="batch", correlation_id="batch")


async def _entries(message: Any) -> Any:
    raw = message.raw_message
    found = zip(raw["message_ids"], raw["data"], strict=True)
    return [Entry(raw["channel"], id.decode(), fields) for id, fields in found]
