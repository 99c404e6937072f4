"""Sends a client's events to one lane, hands each reply to its caller, and reconnects."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import redis

from evitrail.connection import check_primary, locate, unreachable
from evitrail.errors import Unavailable
from evitrail.lanes import lanes_in
from evitrail.resp_connection import RespConnection
from evitrail.streams import Keys, pairs

_RECONNECT_SECONDS = 0.2
_BLOCK_MS = 1_000
_LOOK_SECONDS = 0.9
# Longer than a read blocks.
_SILENT_SECONDS = 1.5
_TRIM_EVERY = 100
# A large upload may take long. A Redis that has hung is noticed sooner, by the reading side.
_UPLOAD_SECONDS = 120


class RedisFull(Unavailable):
    """Redis refused a new event. Workers still drain what it holds, so this passes."""


@dataclass(eq=False)
class Call:
    router: "ReplyRouter"
    stream: str
    fields: dict[str, Any]
    reply: "asyncio.Future[bytes]"
    entry_id: bytes | None = None


class ReplyRouter:
    """After a lost connection every unanswered call is sent again. Workers drop the repeats.

    It belongs to the event loop that it was made on.
    """

    def __init__(self, url: str, keys: Keys) -> None:
        self.loop = asyncio.get_running_loop()
        self._url = url
        self.server = ""
        self.keys = keys
        # How many lanes this one has told of.
        self.lanes = 1
        self._is_open = False
        self._heard_at = 0.0
        self._reply_to = uuid.uuid4().hex
        self._tags = count()
        self._calls: dict[bytes, Call] = {}
        self._unsent: list[Call] = []
        self._has_unsent = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._side: RespConnection | None = None
        self._using_side = asyncio.Lock()
        self.trouble: Unavailable | None = None

    @property
    def is_up(self) -> bool:
        """Whether the lane's server answers, and workers reach it too."""
        return self._is_open and time.monotonic() < self._heard_at + _SILENT_SECONDS

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._stay_connected())

    def send(
        self, stream: str, reply: "asyncio.Future[bytes] | None" = None, **fields: Any
    ) -> Call:
        """`reply` is that of another copy of the event. The first to be answered sets it."""
        tag = b"%d" % next(self._tags)
        fields |= {"reply_to": self._reply_to, "tag": tag}
        call = self._calls[tag] = Call(self, stream, fields, reply or asyncio.Future())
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
        if not self.server:
            raise redis.ConnectionError("the lane's server is not known")
        async with self._using_side:
            self._side = self._side or RespConnection(self.server)
            return await self._side.call(*command)

    async def close(self) -> None:
        if task := self._task:
            # A task group loses a cancellation that comes just as its connection fails.
            while task.cancel():
                await asyncio.wait([task], timeout=0.1)
            with suppress(redis.RedisError, OSError):
                await asyncio.wait_for(self.call("DEL", self.keys.results(self._reply_to)), 1)
            await self._close_side()
        for call in self._calls.values():
            if not call.reply.done():
                call.reply.set_exception(Unavailable("the client was closed"))

    async def locate(self) -> None:
        self.server = await asyncio.to_thread(locate, self._url, self.keys)
        await self._close_side()

    async def _close_side(self) -> None:
        async with self._using_side:
            side, self._side = self._side, None
            if side:
                await side.close()

    async def _stay_connected(self) -> None:
        while True:
            try:
                if self.trouble or not self.server:
                    await self.locate()
                await self._exchange(
                    RespConnection(self.server), RespConnection(self.server, _UPLOAD_SECONDS)
                )
            except* Exception as errors:
                self.trouble = unreachable(self._url, errors.exceptions[0])
                self._is_open = False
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
        stream = self.keys.results(self._reply_to)
        last_read = b"0"
        untrimmed = 0
        look_at = 0.0
        while True:
            if time.monotonic() > look_at:
                await self._look(reader)
                look_at = time.monotonic() + _LOOK_SECONDS
            found = await reader.call("XREAD", "BLOCK", _BLOCK_MS, "STREAMS", stream, last_read)
            self._heard_at = time.monotonic()
            for last_read, fields in found[0][1] if found else ():
                call = self._deliver(pairs(fields))
                untrimmed += 1
                # Such a reply can hold megabytes of documents' text.
                if call and call.stream == self.keys.calls:
                    await reader.call("XDEL", stream, last_read)
            if not found and self._calls:
                await asyncio.to_thread(check_primary, self._url, self.server, self.keys)
            if untrimmed >= _TRIM_EVERY:
                await reader.call("XTRIM", stream, "MINID", last_read)
                untrimmed = 0

    async def _look(self, reader: RespConnection) -> None:
        lanes, mark = await reader.call("MGET", self.keys.lanes, self.keys.open)
        self.lanes = lanes_in(lanes)
        self._is_open = mark is not None
        self._heard_at = time.monotonic()

    def _deliver(self, fields: dict[bytes, bytes]) -> Call | None:
        call = self._calls.pop(fields.get(b"tag", b""), None)
        if call and not call.reply.done():
            call.reply.set_result(fields[b"data"])
        return call
