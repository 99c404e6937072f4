"""The one file that knows FastStream: it reads a stream's batches and calls a handler."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from faststream import AckPolicy, StreamMessage
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from evitrail.connection import OPTIONS
from evitrail.streams import GROUP
from evitrail_workers.runtime.moves import Entry

_BLOCK_MS = 2_000
_PLAIN_BYTES: dict[str, Any] = {"logger": None, "apply_types": False, "serializer": None}


@asynccontextmanager
async def subscription(
    url: str, stream: str, consumer: str, batch: int, handle: Callable[[list[Entry]], None]
) -> AsyncIterator[Callable[[], bool]]:
    """Yields a check that reading goes on. The group must exist, and `handle` acknowledges."""
    broker = RedisBroker(
        url,
        **_PLAIN_BYTES,
        graceful_timeout=1,
        retry=Retry(NoBackoff(), 0),
        **OPTIONS,
    )
    reading = StreamSub(
        stream,
        group=GROUP,
        consumer=consumer,
        batch=True,
        max_records=batch,
        polling_interval=_BLOCK_MS,
    )
    subscriber = broker.subscriber(
        stream=reading, parser=_parse, decoder=_entries, ack_policy=AckPolicy.MANUAL, no_reply=True
    )

    @subscriber
    async def on_batch(entries: Any) -> None:
        # On the loop's own thread: a hop to another would cost more than most stages do.
        handle(entries)

    try:
        await broker.start()
        yield lambda: subscriber.running
    finally:
        await asyncio.wait_for(broker.stop(), 5)


async def _parse(raw: Any) -> Any:
    return StreamMessage(raw_message=raw, body=b"", message_id="batch", correlation_id="batch")


async def _entries(message: Any) -> Any:
    raw = message.raw_message
    pairs = zip(raw["message_ids"], raw["data"], strict=True)
    return [Entry(raw["channel"], id.decode(), fields) for id, fields in pairs]
