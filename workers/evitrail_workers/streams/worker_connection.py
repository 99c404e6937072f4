"""A worker's connection to Redis, the scripts that it runs there, and Redis's clock."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import msgspec
import redis

from evitrail.connection import connect, locate
from evitrail.errors import InvalidInput, Unavailable
from evitrail.resp_connection import pack
from evitrail.streams import GROUP, Keys
from evitrail.topology import Topology
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.handoff_packer import pack_handoffs
from evitrail_workers.streams.load_shedding import LoadShedder
from evitrail_workers.streams.monitor import monitoring

log = logging.getLogger(__name__)

REDIS_ERRORS = (redis.RedisError, OSError, Unavailable)
_OLDEST_REDIS = 7
_NEVER = float("inf")
_BEATS_PER_LEASE = 4
_LONGEST_BEAT_MS = 500
# Our reading of Redis's clock may be this far behind it.
_CLOCK_ERROR_MS = 50


class RedisClock:
    """Redis's time in milliseconds, so that hosts with different clocks agree on deadlines."""

    def __init__(self) -> None:
        self._offset = 0.0

    def __call__(self) -> float:
        return wall_clock() + self._offset

    def latest_microseconds(self) -> float:
        """A time that Redis's own clock has not passed."""
        return (self() + _CLOCK_ERROR_MS) * 1000

    def correct(self, sent_at: float, redis_time: float, received_at: float) -> None:
        """Redis read its clock between our two readings. The offset moves only to make that so."""
        self._offset = min(max(self._offset, redis_time - received_at), redis_time - sent_at)


class WorkerConnection:
    """One lane's threads share it. Any error ends it, and the heartbeat opens another."""

    def __init__(
        self, url: str, keys: Keys, topology: Topology, shedder: LoadShedder, clock: RedisClock
    ) -> None:
        self.keys = keys
        self.url = locate(url, self.keys)
        self.stage_streams = [self.keys.input_of(part) for part in shedder.parts]
        self._limits = topology.streams
        self.beat_seconds = min(self._limits.lease_ms / _BEATS_PER_LEASE, _LONGEST_BEAT_MS) / 1000
        self._shedder = shedder
        self._clock = clock
        # The client's pool, retries and metrics would cost more than a hand-off itself.
        self._socket = connect(self.url).connection_pool.make_connection()
        self._calling = threading.Lock()
        self._timing = threading.Lock()
        self.error: BaseException | None = None
        self.next_due = _NEVER
        # Set to have the heartbeat look again: at an earlier due time, or after an error.
        self.wakeup = threading.Event()

    def call(self, *command: str | bytes | int) -> Any:
        """Redis's reply, as it comes."""
        with self._calling:
            if self.error:
                raise redis.ConnectionError(str(self.error))
            self._socket.send_packed_command([pack(command)], check_health=False)
            return self._socket.read_response()

    def run(self, script: str, keys: Sequence[str], arguments: Sequence[Any]) -> Any:
        source, digest = _script(script)
        try:
            return self.call("EVALSHA", digest, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return self.call("EVAL", source, len(keys), *keys, *arguments)

    def hand_off(self, handoffs: Sequence[Handoff], *, counts_load: bool = False) -> None:
        """Applies them in one script. `counts_load` also brings the shedder the backlogs."""
        if not handoffs:
            return
        counted = self.stage_streams if counts_load and self._shedder.needs_count() else ()
        packed = pack_handoffs(handoffs, self.keys, self._limits, self._clock(), counted)
        unanswerable, *counts = self.run("handoff", *packed)
        if counted:
            self._shedder.count(counts[0], counts[1:])
        self.wake_at(min((handoff.due_at for handoff in handoffs if handoff.to), default=_NEVER))
        if unanswerable:
            self.hand_off([self._unanswerable(handoffs[place]) for place in unanswerable])

    def claim(self, stream: str, consumer: str) -> tuple[Entry, int] | None:
        """An entry that a dead worker held, and how many times it was started before."""
        if claimed := self.run("claim", [stream, self.keys.workers], [GROUP, consumer]):
            id, fields, attempts = claimed
            return Entry.of(stream, id, fields), attempts
        return None

    def entries(self, stream: str, *bounds: str | int) -> list[Entry]:
        """Those within XRANGE's bounds. Finished entries have been deleted."""
        return [Entry.of(stream, *found) for found in self.call("XRANGE", stream, *bounds)]

    def entries_after(self, stream: str, id: str, count: int) -> list[Entry]:
        return self.entries(stream, f"({id}", "+", "COUNT", count)

    def add_dead_letter(self, handoff: Handoff) -> None:
        """Keeps the letter of a hand-off whose entry has left its stream."""
        letter = msgspec.msgpack.encode(handoff.dead)
        length = self._limits.dead_length
        self.call("XADD", self.keys.dead, "MAXLEN", "~", length, "*", "data", letter)

    def wake_at(self, due_at: float) -> None:
        with self._timing:
            if due_at < self.next_due:
                self.next_due = due_at
                self.wakeup.set()

    def forget_due_times(self) -> None:
        """Comes before asking Redis for them, so that a hand-off meanwhile is not overlooked."""
        with self._timing:
            self.next_due = _NEVER

    def fail(self, error: BaseException) -> None:
        with self._calling:
            self.error = self.error or error
            self._socket.disconnect()
        self.wakeup.set()

    def _unanswerable(self, handoff: Handoff) -> Handoff:
        error = f"can't reply: {self.keys.results(handoff.reply_to or '')} is not a stream"
        worker = self.keys.part_of(handoff.entry.stream)
        return Handoff(entry=handoff.entry, dead=handoff.entry.dead_letter(worker, error))


def check_lanes(url: str, topology: Topology) -> int:
    """Checks each server that is up and holds a lane, and gives the number of lanes."""
    with monitoring(url, topology.name, topology.streams.lanes) as monitor:
        for client in monitor.servers:
            check_server(client)
        return monitor.count


def check_server(client: Any) -> None:
    """Refuses a Redis that could lose work. A managed one may hide INFO, or some of its lines."""
    try:
        info = client.info("server") | client.info("memory")
    except redis.ResponseError:
        info = {}
    version = str(info.get("redis_version", ""))
    major = version.partition(".")[0]
    if not major.isdecimal():
        log.warning("Redis's INFO doesn't give its version; it must be 7.0 or later")
    elif int(major) < _OLDEST_REDIS:
        raise InvalidInput(f"Redis {version} is too old; Evitrail needs Redis 7.0 or Valkey")
    policy = info.get("maxmemory_policy")
    if not policy:
        log.warning("Redis's INFO doesn't give its maxmemory-policy; it must be noeviction")
    # Requests' state expires, so the volatile policies can evict it too.
    elif policy != "noeviction":
        raise InvalidInput(
            f"Redis's maxmemory-policy is {policy}, which can drop work; set it to noeviction"
        )


@cache
def _script(name: str) -> tuple[bytes, str]:
    source = (resources.files(__package__) / "lua" / f"{name}.lua").read_bytes()
    return source, hashlib.sha1(source, usedforsecurity=False).hexdigest()
