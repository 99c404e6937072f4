"""The Redis in which a deployment's HTTP replicas count together.

Counting must never be what fails a request. While Redis is away, a call raises at once and its
caller counts for itself, and the connection is mended in the background.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import redis

from evitrail.connection import locate
from evitrail.errors import Unavailable
from evitrail.resp_connection import Command, RespConnection
from evitrail.streams import Keys

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1.0
_RECONNECT_SECONDS = 0.5
_TROUBLES = (redis.RedisError, OSError, Unavailable)


class SharedRedis:
    def __init__(self, url: str, name: str) -> None:
        self._url = url
        self._keys = Keys(name)
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._has_work = asyncio.Event()
        self._is_away = False

    async def evaluate(self, script: str, keys: list[str], *arguments: str | int) -> Any:
        """Runs Lua on keys of this deployment. Calls that come together share a round trip."""
        if self._is_away:
            raise Unavailable("Redis is away")
        named = (self._keys.prefix + key for key in keys)
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((("EVAL", script, len(keys), *named, *arguments), reply))
        self._has_work.set()
        if isinstance(answer := await reply, Exception):
            raise Unavailable(str(answer))
        return answer

    async def run(self) -> None:
        """Serves the calls, until it is cancelled."""
        while True:
            try:
                url = await asyncio.to_thread(locate, self._url, self._keys)
                await self._serve(RespConnection(url, _PATIENCE_SECONDS))
            except _TROUBLES as error:
                if not self._is_away:
                    log.warning("this replica counts rates alone for now: %s", error)
                self._is_away = True
                self._answer([error] * len(self._waiting))
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _serve(self, connection: RespConnection) -> None:
        try:
            # A Redis that is full, or no longer the primary, takes reads and refuses this.
            await connection.call("SET", self._keys.prefix + "http:probe", 1, "PX", 1)
            self._is_away = False
            while await self._has_work.wait():
                self._has_work.clear()
                replies = await connection.call_all([command for command, _ in self._waiting])
                self._answer(replies)
                for refusal in (reply for reply in replies if isinstance(reply, Exception)):
                    raise refusal
        finally:
            await connection.close()

    def _answer(self, replies: list[Any]) -> None:
        for reply, (_, waiter) in zip(replies, self._waiting, strict=False):
            # Its request may have been given up.
            with suppress(asyncio.InvalidStateError):
                waiter.set_result(reply)
        del self._waiting[: len(replies)]
