"""A client's line to Redis: it sends events, hands each reply to its caller, and reconnects."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from evitrail.connection import OPTIONS, locate, unreachable
from evitrail.errors import Unavailable
from evitrail.streams import Keys

_RECONNECT_SECONDS, _BLOCK_MS, _TRIM_EVERY = 0.2, 1_000, 100
_UPLOAD_SECONDS = 120


class RedisFull(Unavailable):
    """Redis refused a new event. Workers still drain what it holds, so this passes."""


@dataclass(eq=False)
class Call:
    stream: str
    fields: dict[str, Any]
    reply: "asyncio.Future[bytes]" = field(default_factory=asyncio.Future)
    entry_id: bytes | None = None


class Link:
    """After a lost connection every unanswered call is sent again. Workers drop the repeats."""

    def __init__(self, url: str, keys: Keys) -> None:
        self._url, self._keys = url, keys
        self._reply_to, self._tags = uuid.uuid4().hex, count()
        self._calls: dict[bytes, Call] = {}
        self._outbox: list[Call] = []
        self._has_mail, self._opening = asyncio.Event(), asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._last_read = b"0"
        self.redis: Any = None
        self.trouble: Unavailable | None = None

    async def open(self) -> None:
        """Fails at once if Redis can't be reached. Later trouble is ridden out."""
        if self._task is None:
            async with self._opening:
                if self._task is None:
                    self._task = asyncio.create_task(self._stay_connected(await self._locate()))

    def send(self, stream: str, **fields: Any) -> Call:
        tag = b"%d" % next(self._tags)
        call = self._calls[tag] = Call(stream, {**fields, "reply_to": self._reply_to, "tag": tag})
        self.resend(call)
        return call

    def resend(self, call: Call) -> None:
        self._outbox.append(call)
        self._has_mail.set()

    def forget(self, call: Call) -> None:
        self._calls.pop(call.fields["tag"], None)
        call.reply.cancel()

    async def close(self) -> None:
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            with suppress(redis.RedisError, OSError, TimeoutError):
                await asyncio.wait_for(self.redis.delete(self._keys.results(self._reply_to)), 1)
            await self.redis.aclose()
        for call in self._calls.values():
            if not call.reply.done():
                call.reply.set_exception(Unavailable("the client was closed"))

    async def _locate(self) -> str:
        url = await asyncio.to_thread(locate, self._url, self._keys)
        if self.redis is not None:
            await self.redis.aclose()
        self.redis = _client(url, socket_timeout=_UPLOAD_SECONDS)
        return url

    async def _stay_connected(self, url: str | None) -> None:
        while True:
            try:
                url = url or await self._locate()
                self.trouble = None
                async with _client(url) as reader, asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._read(reader))
                    tasks.create_task(self._write())
            except* (redis.RedisError, OSError, Unavailable) as errors:
                [cause, *_] = errors.exceptions
                self.trouble = (
                    cause if isinstance(cause, Unavailable) else unreachable(self._url, cause)
                )
            await asyncio.sleep(_RECONNECT_SECONDS)
            url, self._outbox = None, list(self._calls.values())
            self._has_mail.set()

    async def _write(self) -> None:
        """Whatever is waiting goes in one round trip."""
        while await self._has_mail.wait():
            self._has_mail.clear()
            calls, self._outbox = [call for call in self._outbox if not call.reply.done()], []
            pipeline = self.redis.pipeline(transaction=False)
            for call in calls:
                pipeline.xadd(call.stream, call.fields)
            for call, answer in zip(
                calls, await pipeline.execute(raise_on_error=False), strict=True
            ):
                if isinstance(answer, redis.OutOfMemoryError):
                    if not call.reply.done():
                        call.reply.set_exception(RedisFull("Redis is out of memory"))
                elif isinstance(answer, Exception):
                    raise answer
                else:
                    call.entry_id = answer

    async def _read(self, reader: Any) -> None:
        stream, read_since_trim = self._keys.results(self._reply_to), 0
        while True:
            for _, entries in await reader.xread({stream: self._last_read}, block=_BLOCK_MS):
                for self._last_read, fields in entries:
                    call = self._calls.pop(fields.get(b"tag"), None)
                    if call and not call.reply.done():
                        call.reply.set_result(fields[b"data"])
                read_since_trim += len(entries)
            if read_since_trim >= _TRIM_EVERY:
                await reader.xtrim(stream, minid=self._last_read, approximate=False)
                read_since_trim = 0


def _client(url: str, **options: Any) -> Any:
    return redis.asyncio.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **OPTIONS | options)
