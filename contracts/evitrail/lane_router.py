"""Spreads a client's queries over a deployment's lanes, and goes around those that are down."""

import asyncio
import random
from collections import defaultdict
from itertools import count
from typing import Any

from evitrail.connection import count_lanes
from evitrail.lanes import lane_keys
from evitrail.reply_router import Call, ReplyRouter

_LOOK_SECONDS = 0.25
_OPENING_POLL_SECONDS = 0.002


class LaneRouter:
    """It belongs to the event loop that it was made on."""

    def __init__(self, url: str, name: str) -> None:
        self.loop = asyncio.get_running_loop()
        self._url = url
        self._name = name
        self._routers: list[ReplyRouter] = []
        self._add_router()
        # Carries all but queries, so that documents' events keep their order.
        self.first = self._routers[0]
        # Clients that ask only once must not all take the same lane.
        self._turns = count(random.randrange(1 << 30))
        # Each unanswered query's copies, the latest last. They share one reply.
        self._copies: dict[asyncio.Future[bytes], list[Call]] = {}
        self._opening = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Fails at once if no lane can be reached. Later trouble is ridden out."""
        if self._watching is None:
            async with self._opening:
                if self._watching is None:
                    await self._connect()
                    self._watching = asyncio.create_task(self._watch())

    def ask(self, **fields: Any) -> list[Call]:
        """Sends a query. The list grows if it has to be sent again in another lane."""
        router = self._next_up() or self.first
        call = router.send(router.keys.queries, **fields)
        copies = self._copies[call.reply] = [call]
        return copies

    def forget(self, copies: list[Call]) -> None:
        del self._copies[copies[0].reply]
        for call in copies:
            call.router.forget(call)

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await asyncio.gather(*(router.close() for router in self._routers))

    async def _connect(self) -> None:
        lanes = await asyncio.to_thread(count_lanes, self._url, self._name)
        if lanes == 1:
            await self.first.locate()
        self._start(lanes)
        give_up_at = self.loop.time() + _LOOK_SECONDS
        while lanes > 1 and self.loop.time() < give_up_at:
            if all(router.is_up or router.trouble for router in self._routers):
                break
            await asyncio.sleep(_OPENING_POLL_SECONDS)

    def _add_router(self) -> None:
        keys = lane_keys(self._name, len(self._routers))
        self._routers.append(ReplyRouter(self._url, keys))

    def _start(self, lanes: int) -> None:
        while len(self._routers) < lanes:
            self._add_router()
        for router in self._routers:
            router.start()

    def _next_up(self) -> ReplyRouter | None:
        """Servers take turns, so each gets an equal share however many lanes it holds."""
        by_server = defaultdict(list)
        for router in self._routers:
            if router.is_up:
                by_server[router.server].append(router)
        if not by_server:
            return None
        round, place = divmod(next(self._turns), len(by_server))
        routers = [*by_server.values()][place]
        return routers[round % len(routers)]

    async def _watch(self) -> None:
        """A lane must be down at two looks, so that one cut connection runs no query twice."""
        were_down: set[ReplyRouter] = set()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            self._start(max(router.lanes for router in self._routers))
            down = {router for router in self._routers if not router.is_up}
            if still_down := down & were_down:
                self._send_elsewhere(still_down)
            were_down = down

    def _send_elsewhere(self, down: set[ReplyRouter]) -> None:
        for reply, copies in self._copies.items():
            if not reply.done() and all(call.router in down for call in copies):
                router = self._next_up()
                if router is None:
                    return
                copies.append(router.send(router.keys.queries, reply, **copies[0].fields))
