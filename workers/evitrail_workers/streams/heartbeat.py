"""A thread beside each consumer. It stays connected, renews the lease and sweeps due times.

So a worker that is slow over one entry keeps its lease, even across a restart of Redis.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import msgspec
from msgspec import structs

from evitrail.connection import check_primary, connected, unreachable
from evitrail.errors import InvalidInput
from evitrail.http_settings import Http
from evitrail.lanes import lanes_in
from evitrail.overrides import fingerprint
from evitrail.streams import GROUP, Beat, live_workers, milliseconds, pairs
from evitrail.topology import Topology
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.store.resources import Resources
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.sweeper import Sweeper
from evitrail_workers.streams.worker_connection import REDIS_ERRORS, WorkerConnection, check_server

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 0.25
_SHORTEST_SLEEP_MS = 2
_HOUR_MS = 3_600_000
# Even with nothing pending, now and then: to remove stale consumers and old entries, and to notice
# a failover.
_TIDY_EVERY_BEATS = 4
# With more workers than this, each reads the others' beats less often, or the cost is quadratic.
_WORKERS_READ_PER_BEAT = 50


class Heartbeat:
    def __init__(
        self,
        url: str,
        consumer: Consumer,
        resources: Resources,
        follow_lanes: Callable[[int], int],
        checks_server: bool = False,
    ) -> None:
        """`follow_lanes` takes a number of lanes, and gives the highest that the worker knows."""
        self._url = url
        self.consumer = consumer
        self._resources = resources
        self._follow_lanes = follow_lanes
        self._checks_server = checks_server
        self.beat = Beat(
            part=consumer.part,
            host=socket.gethostname(),
            pid=os.getpid(),
            parent=os.getppid(),
            topology=_shared_fingerprint(consumer.topology),
        )
        self.connection: WorkerConnection | None = None
        self.has_connected = threading.Event()
        self._sweeper = Sweeper(consumer)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)
        self._workers: dict[str, Beat] = {}
        self._next_beat_at = 0.0

    def start(self, *, must_connect: bool) -> None:
        try:
            if must_connect:
                self._connect()
        except REDIS_ERRORS as error:
            raise unreachable(self._url, error) from None
        self._thread.start()

    def close(self) -> None:
        """Ends the lease, so that others needn't wait for it."""
        self._closed.set()
        self.beat_now()
        if self._thread.ident:
            self._thread.join()
        name = self.consumer.name
        stream = self.consumer.stream
        if connection := self.connection:
            with suppress(*REDIS_ERRORS):
                connection.call("HDEL", connection.keys.workers, name)
                if stream and not connection.call("XPENDING", stream, GROUP, "-", "+", 1, name):
                    connection.call("XGROUP", "DELCONSUMER", stream, GROUP, name)

    def beat_now(self) -> None:
        self._next_beat_at = 0.0
        if connection := self.connection:
            connection.wakeup.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            connection = self.connection
            if connection is None or connection.error:
                self._reconnect(connection.error if connection else None)
                continue
            try:
                self._keep_beating(connection)
            except Exception as error:
                connection.fail(error)

    def _reconnect(self, cause: BaseException | None) -> None:
        """Each new cause is logged once."""
        lane = self.consumer.keys.lane
        where = f" to lane {lane}" if lane else ""
        logged = None
        while not self._closed.wait(_RECONNECT_SECONDS if cause else 0):
            if cause and str(cause) != logged:
                logged = str(cause)
                fault = None if isinstance(cause, (*REDIS_ERRORS, InvalidInput)) else cause
                log.warning("reconnecting%s: %s", where, cause, exc_info=fault)
            try:
                self._connect()
            except Exception as error:
                cause = error
            else:
                if cause:
                    log.info("connected again%s", where)
                return

    def _connect(self) -> None:
        """The first beat makes the consumer group, so only then may the consumer go on."""
        consumer = self.consumer
        if self._checks_server and not self.has_connected.is_set():
            with connected(self._url, consumer.keys) as client:
                check_server(client)
        connection = WorkerConnection(
            self._url, consumer.keys, consumer.topology, consumer.shedder, consumer.clock
        )
        consumer.shedder.forget_absences()
        self._is_topology_stored = False
        self._send_beat(connection, tidies=True, reads_beats=True)
        self.connection = connection
        self.has_connected.set()

    def _keep_beating(self, connection: WorkerConnection) -> None:
        for beats in count(1):
            if not self._sweep_until_next_beat(connection):
                return
            self.consumer.flush(connection)
            tidies = beats % _TIDY_EVERY_BEATS == 0
            reads_beats = beats % (1 + len(self._workers) // _WORKERS_READ_PER_BEAT) == 0
            pending = self._send_beat(connection, tidies, reads_beats)
            self.consumer.group_has_pending = pending > 0
            if pending or tidies:
                self.consumer.should_claim = True
            if tidies:
                check_primary(self._url, connection.url, connection.keys)
            if self._should_sweep_queries():
                self._sweeper.sweep_queries(connection)

    def _sweep_until_next_beat(self, connection: WorkerConnection) -> bool:
        """Sleeps up to the earliest due time, so an idle worker wakes only to beat."""
        clock = self.consumer.clock
        while True:
            connection.wakeup.clear()
            if connection.error or self._closed.is_set():
                return False
            if connection.next_due <= clock():
                self.consumer.flush(connection)
                self._sweeper.sweep_requests(connection)
            if (left := self._next_beat_at - time.monotonic()) <= 0:
                return True
            until_due_ms = max(connection.next_due - clock(), _SHORTEST_SLEEP_MS)
            connection.wakeup.wait(min(left, until_due_ms / 1000))

    def _send_beat(self, connection: WorkerConnection, tidies: bool, reads_beats: bool) -> int:
        """Returns how many entries of the consumer's stream some worker holds."""
        consumer = self.consumer
        self._next_beat_at = time.monotonic() + connection.beat_seconds
        consumer.describe(self.beat)
        self._describe_resources()
        connection.forget_due_times()
        arguments = self._arguments(tidies, reads_beats)
        sent_at = wall_clock()
        answer = connection.run("heartbeat", self._script_keys(connection), arguments)
        at, beats, next_due, pending, self._is_topology_stored, lanes, in_flight, *backlogs = answer
        consumer.clock.correct(sent_at, milliseconds(at), wall_clock())
        if reads_beats:
            self._workers = live_workers(pairs(beats), consumer.clock())
            consumer.shedder.observe(self._workers.values())
        consumer.shedder.count(in_flight, backlogs)
        connection.wake_at(float(next_due))
        self._follow_lanes(lanes_in(lanes))
        return pending

    def _describe_resources(self) -> None:
        """Also tells them how many replicas share this host's cores."""
        beat = self.beat
        beat.store = self._resources.opened_store_id
        beat.revision = self._resources.index_revision
        if beat.store and (trouble := self._resources.store.database.trouble()):
            beat.trouble = trouble
        if beat.ready:
            places = [(other.part, other.host) for other in self._workers.values()]
            self._resources.neighbours = max(1, places.count((beat.part, beat.host)))

    def _script_keys(self, connection: WorkerConnection) -> list[str]:
        keys = connection.keys
        fixed = [keys.workers, keys.due, keys.sequence, keys.topology(self.beat.topology)]
        fixed += [keys.lanes, keys.open]
        return [*fixed, keys.trace, keys.dead, keys.documents, *connection.stage_streams]

    def _arguments(self, tidies: bool, reads_beats: bool) -> list[bytes | str | int]:
        topology = self.consumer.topology
        hours = [topology.streams.trace_hours, topology.streams.dead_hours] if tidies else []
        return [
            self.consumer.name,
            msgspec.json.encode(self.beat),
            topology.streams.lease_ms,
            GROUP,
            self.consumer.stream,
            "" if self._is_topology_stored else _published(topology),
            self._follow_lanes(1),
            int(reads_beats),
            *(int(age * _HOUR_MS) for age in hours),
        ]

    def _should_sweep_queries(self) -> bool:
        """One worker looks after the queries that understanding has not got to."""
        others = (name for name, beat in self._workers.items() if beat.part != "understanding")
        is_waiting = self.consumer.shedder.load.backlogs["understanding"] > 0
        return is_waiting and next(others, None) == self.consumer.name


def _shared_fingerprint(topology: Topology) -> str:
    """Of the settings on which a deployment's workers must agree."""
    settings = msgspec.to_builtins(topology)
    del settings["http"]
    del settings["streams"]["lanes"]
    for pool in (*settings["workers"].values(), *settings["custom_retrievers"].values()):
        for local in ("replicas", "device", "threads"):
            pool.pop(local, None)
    return fingerprint(settings)


def _published(topology: Topology) -> bytes:
    """The HTTP server's keys stay out of Redis."""
    return msgspec.json.encode(structs.replace(topology, http=Http()))
