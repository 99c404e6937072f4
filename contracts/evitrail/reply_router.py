"""Sends a client's events to Redis, hands each reply to its caller, and reconnects."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import redis

from evitrail.connection import check_primary, locate, unreachable
from evitrail.errors import Unavailable
from evitrail.resp_connection import RespConnection
from evitrail.streams import Keys, pairs

_RECONNECT_SECONDS = 0.2
_BLOCK_MS = 1_000
_TRIM_EVERY = 100
# A large upload may take long. A Redis that has hung is noticed sooner, by the reading side.
_UPLOAD_SECONDS = 120


class RedisFull(Unavailable):
    """Redis refused a new event. Workers still drain what it holds, so this passes."""


@dataclass(eq=False)
class Call:
    stream: str
    fields: dict[str, Any]
    reply: "asyncio.Future[bytes]" = field(default_factory=asyncio.Future)
    entry_id: bytes | None = None


class ReplyRouter:
    """After a lost connection every unanswered call is sent again. Workers drop the repeats.

    It belongs to the event loop that it was made on.
    """

    def __init__(self, url: str, keys: Keys) -> None:
        self.loop = asyncio.get_running_loop()
        self._url = url
        self._located = ""
        self._keys = keys
        self._reply_to = uuid.uuid4().hex
        self._tags = count()
        self._calls: dict[bytes, Call] = {}
        self._unsent: list[Call] = []
        self._has_unsent = asyncio.Event()
        self._opening = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._side: RespConnection | None = None
        self._using_side = asyncio.Lock()
        self.trouble: Unavailable | None = None

    async def open(self) -> None:
        """Fails at once if Redis can't be reached. Later trouble is ridden out."""
        if self._task is None:
            async with self._opening:
                if self._task is None:
                    await self._locate()
                    self._task = asyncio.create_task(self._stay_connected())

    def send(self, stream: str, **fields: Any) -> Call:
        tag = b"%d" % next(self._tags)
        call = self._calls[tag] = Call(stream, {**fields, "reply_to": self._reply_to, "tag": tag})
        self.resend(call)
        return call

    def resend(self, call: Call) -> None:
        self._unsent.append(call)
        self._has_unsent.set()

    def forget(self, call: Call) -> None:
        self._calls.pop(call.fields["tag"], None)
        call.reply.cancel()

    async def call(self, *command: str | bytes | int) -> Any:
        """Any other command, on a connection beside those of the events."""
        async with self._using_side:
            self._side = self._side or RespConnection(self._located)
            return await self._side.call(*command)

    async def close(self) -> None:
        if task := self._task:
            # A task group loses a cancellation that comes just as its connection fails.
            while task.cancel():
                await asyncio.wait([task], timeout=0.1)
            with suppress(redis.RedisError, OSError):
                await asyncio.wait_for(self.call("DEL", self._keys.results(self._reply_to)), 1)
            await self._close_side()
        for call in self._calls.values():
            if not call.reply.done():
                call.reply.set_exception(Unavailable("the client was closed"))

    async def _locate(self) -> None:
        self._located = await asyncio.to_thread(locate, self._url, self._keys)
        await self._close_side()

    async def _close_side(self) -> None:
        async with self._using_side:
            side, self._side = self._side, None
            if side:
                await side.close()

    async def _stay_connected(self) -> None:
        while True:
            try:
                if self.trouble:
                    await self._locate()
                await self._exchange(
                    RespConnection(self._located), RespConnection(self._located, _UPLOAD_SECONDS)
                )
            except* Exception as errors:
                self.trouble = unreachable(self._url, errors.exceptions[0])
            await asyncio.sleep(_RECONNECT_SECONDS)
            self._unsent = list(self._calls.values())
            self._has_unsent.set()

    async def _exchange(self, reader: RespConnection, writer: RespConnection) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(reader))
                tasks.create_task(self._write(writer))
        finally:
            await reader.close()
            await writer.close()

    async def _write(self, writer: RespConnection) -> None:
        """Whatever is waiting goes in one round trip."""
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            calls = [call for call in self._unsent if not call.reply.done()]
            self._unsent = []
            commands = [("XADD", call.stream, "*", *chain(*call.fields.items())) for call in calls]
            for call, answer in zip(calls, await writer.call_all(commands), strict=True):
                if isinstance(answer, redis.OutOfMemoryError):
                    # An earlier copy that Redis took will still be answered.
                    if not (call.reply.done() or call.entry_id):
                        call.reply.set_exception(RedisFull("Redis is out of memory"))
                elif isinstance(answer, Exception):
                    raise answer
                else:
                    call.entry_id = answer
                    self.trouble = None

    async def _read(self, reader: RespConnection) -> None:
        """Each connection reads from the start: a new primary's ids may be below the old one's."""
        stream = self._keys.results(self._reply_to)
        last_read = b"0"
        untrimmed = 0
        while True:
            found = await reader.call("XREAD", "BLOCK", _BLOCK_MS, "STREAMS", stream, last_read)
            for last_read, fields in found[0][1] if found else ():
                call = self._deliver(pairs(fields))
                untrimmed += 1
                # Such a reply can hold megabytes of documents' text.
                if call and call.stream == self._keys.calls:
                    await reader.call("XDEL", stream, last_read)
            if not found and self._calls:
                await asyncio.to_thread(check_primary, self._url, self._located, self._keys)
            if untrimmed >= _TRIM_EVERY:
                await reader.call("XTRIM", stream, "MINID", last_read)
                untrimmed = 0

    def _deliver(self, fields: dict[bytes, bytes]) -> Call | None:
        call = self._calls.pop(fields.get(b"tag", b""), None)
        if call and not call.reply.done():
            call.reply.set_result(fields[b"data"])
        return call
