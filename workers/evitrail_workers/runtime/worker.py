"""A worker process: it stays connected to Redis, and serves one role until it is told to stop."""

import asyncio
import logging
import os
import signal
import socket
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import redis

from evitrail.connection import locate, unreachable
from evitrail.errors import Unavailable
from evitrail.streams import Beat, Keys
from evitrail.topology import Topology
from evitrail_workers.runtime.consumer import Consumer
from evitrail_workers.runtime.dispatch import Dispatch
from evitrail_workers.runtime.keeper import Keeper, Pulse, RedisClock
from evitrail_workers.runtime.load import Load
from evitrail_workers.runtime.roles import Context, Role
from evitrail_workers.runtime.session import Session
from evitrail_workers.runtime.subscriber import subscription

log = logging.getLogger(__name__)

_TROUBLE = (redis.RedisError, OSError, Unavailable)
_RECONNECT_SECONDS = 0.25
# Even with nothing pending, now and then: to remove stale consumers, and to notice a failover.
_TIDY_EVERY_BEATS = 6

# Fills in what only the role's resources know, and learns who else is running.
Describe = Callable[[Beat, dict[str, Beat]], None]


class Worker:
    """After a crash, whatever it held is taken over when its lease ends."""

    def __init__(
        self, url: str, topology: Topology, part: str, stream: str | None, describe: Describe
    ) -> None:
        self._url, self._topology, self._describe = url, topology, describe
        self._name = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:6]}"
        clock, load = RedisClock(), Load(topology.streams.max_in_flight)
        self.context = Context(Dispatch(topology, load, clock), load, clock, threading.Event())
        self._keeper = Keeper(self._name, topology, stream, self.context, clock)
        self._state = Beat(
            part=part,
            host=socket.gethostname(),
            pid=os.getpid(),
            parent=os.getppid(),
            topology=self._keeper.fingerprint,
        )
        self._workers: dict[str, Beat] = {}
        self._broken = threading.Event()

    async def serve(self) -> None:
        """Redis must answer at the start. Later trouble with it is ridden out."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: self.context.stopping.set())
        session: Session | None = self._connect()
        with ThreadPoolExecutor(1, thread_name_prefix="keeper") as thread:
            while not self.context.stopping.is_set():
                try:
                    session = session or self._connect()
                    await self._serve_session(session, thread)
                except _TROUBLE as error:
                    if not self._state.ready and isinstance(error, Unavailable) and session:
                        raise
                    if session:
                        log.warning("reconnecting: %s", error)
                    await asyncio.sleep(_RECONNECT_SECONDS)
                finally:
                    if session:
                        self._leave(session)
                    session = None

    def warm(self) -> None:
        """Runs once, under a lease, so that others know this worker is on its way."""

    async def work(self, session: Session, keeping: "asyncio.Future[None]") -> None:
        """Does the worker's job until `keeping` is done."""
        raise NotImplementedError

    def on_pulse(self, session: Session, pulse: Pulse, is_tidy_beat: bool) -> None:
        """Called on the keeper's thread after each beat."""

    def break_session(self, session: Session, error: BaseException) -> None:
        log.warning("reconnecting: %s", error)
        self._broken.set()
        session.alarm.set()

    def _connect(self) -> Session:
        try:
            return Session(self._url, self._topology, self.context.load)
        except redis.RedisError as error:
            raise unreachable(self._url, error) from None

    async def _serve_session(self, session: Session, thread: ThreadPoolExecutor) -> None:
        self._broken.clear()
        self.context.load.watch_afresh()
        self._beat(session)
        keeping = asyncio.get_running_loop().run_in_executor(thread, self._keep, session)
        try:
            if not self._state.ready:
                self.warm()
                self._state.ready = True
                self._beat(session)
            await self.work(session, keeping)
        finally:
            self._broken.set()
            session.alarm.set()
            await keeping

    def _beat(self, session: Session) -> Pulse:
        self._describe(self._state, self._workers)
        pulse = self._keeper.beat(session, self._state)
        self._workers = pulse.workers
        return pulse

    def _keep(self, session: Session) -> None:
        beats = 0
        while not self._broken.is_set():
            self._keeper.sweep_until_next_beat(session, self._broken.is_set)
            pulse, beats = self._beat(session), beats + 1
            is_tidy_beat = beats % _TIDY_EVERY_BEATS == 0
            if pulse.is_new and self._state.ready:
                raise redis.ConnectionError("Redis has lost its data")
            if is_tidy_beat and "+sentinel" in self._url.partition("://")[0]:
                self._check_primary(session)
            self.on_pulse(session, pulse, is_tidy_beat)

    def _check_primary(self, session: Session) -> None:
        """An old primary goes on answering for some seconds after a failover."""
        with suppress(Unavailable):
            if locate(self._url, session.keys) != session.url:
                raise redis.ConnectionError("Sentinel has named another primary")

    def _leave(self, session: Session) -> None:
        """Ends the lease on a clean stop, so that others needn't wait for it."""
        if self.context.stopping.is_set() or not self._state.ready:
            with suppress(*_TROUBLE):
                session.redis.hdel(session.keys.workers, self._name)
        session.close()

    async def until_over(self, keeping: "asyncio.Future[None]", seconds: float) -> bool:
        """Waits a while, and says whether the session or the worker is ending."""
        await asyncio.wait([keeping], timeout=seconds)
        return keeping.done() or self.context.stopping.is_set()


class StreamWorker(Worker):
    def __init__(self, url: str, topology: Topology, role: Role, describe: Describe) -> None:
        self._stream = Keys(topology.name).input_of(role.part)
        super().__init__(url, topology, role.part, self._stream, describe)
        self._role, self._consumer = role, Consumer(self._name, role, self.context)
        self._recovery_due = True

    def warm(self) -> None:
        self._role.warm()

    async def work(self, session: Session, keeping: "asyncio.Future[None]") -> None:
        def guarded(step: Callable[..., None], *arguments: Any) -> None:
            try:
                step(session, *arguments)
            except _TROUBLE as error:
                self.break_session(session, error)

        batch = min(
            self._role.batch_limit() or self._topology.streams.batch, self._topology.streams.batch
        )
        guarded(self._consumer.recover, self._stream)
        async with subscription(
            session.url,
            self._stream,
            self._name,
            batch,
            lambda entries: guarded(self._consumer.process, entries),
        ) as is_reading:
            while not await self.until_over(keeping, 0.2) and is_reading():
                if self._recovery_due:
                    self._recovery_due = False
                    guarded(self._consumer.recover, self._stream)

    def on_pulse(self, session: Session, pulse: Pulse, is_tidy_beat: bool) -> None:
        self._state.cost_ms = self._consumer.cost_ms
        self._recovery_due |= bool(pulse.pending) or is_tidy_beat
