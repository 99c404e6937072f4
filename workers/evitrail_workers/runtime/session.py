"""One connection of a worker to Redis, and the scripts that it runs there."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import redis

from evitrail.connection import connect, locate
from evitrail.errors import InvalidInput
from evitrail.streams import GROUP, Keys
from evitrail.topology import Topology
from evitrail_workers.runtime.load import Load
from evitrail_workers.runtime.moves import Entry, Move, MovePacker

log = logging.getLogger(__name__)

_OLDEST_REDIS = (7, 0)
_SWEPT_AT_ONCE, _SWEEP_HOLD_MS = 200, 100


class Session:
    """Any trouble ends the session. The worker then locates Redis again and starts another."""

    def __init__(self, url: str, topology: Topology, load: Load) -> None:
        self.keys, self._load, self._packer = Keys(topology.name), load, MovePacker(topology)
        self.url = locate(url, self.keys)
        self.redis = connect(self.url)
        check_server(self.redis)
        self._scripts = {
            name: self.redis.register_script(_source(name))
            for name in ("hand_off", "beat", "claim", "overdue")
        }
        self._streams = [
            self.keys.input_of(part)
            for name in topology.stage_names
            for part in topology.parts(name)
        ]
        self.next_due = float("inf")
        # Set to have the keeper look again: at an earlier due time, or at the session's end.
        self.alarm = threading.Event()

    def run(self, script: str, keys: Sequence[str], arguments: Sequence[Any]) -> Any:
        return self._scripts[script](keys, arguments)

    def hand_off(self, moves: Sequence[Move]) -> None:
        if not moves:
            return
        self._load.in_flight, self._load.rerank_backlog = self.run(
            "hand_off", *self._packer.pack(moves)
        )
        earliest = min((move.due_at for move in moves if move.to), default=self.next_due)
        if earliest < self.next_due:
            self.next_due = earliest
            self.alarm.set()

    def claim(self, stream: str, consumer: str) -> tuple[Entry, int] | None:
        """An entry that a dead worker held, and how many times it was started before."""
        if claimed := self.run("claim", [stream, self.keys.workers], [GROUP, consumer]):
            id, fields, attempts = claimed
            return _entry(stream, id, fields), attempts
        return None

    def overdue(self, now: float) -> list[Entry]:
        """Also learns when the next request is due."""
        head = self.redis.zrange(self.keys.due, 0, _SWEPT_AT_ONCE, withscores=True)
        due = [key.decode() for key, due_at in head[:_SWEPT_AT_ONCE] if due_at <= now]
        later = head[len(due)][1] if len(head) > len(due) else float("inf")
        self.next_due = min(later, now + _SWEEP_HOLD_MS) if due else later
        if not due:
            return []
        keys = [self.keys.due, *map(self.keys.request, due), *self._streams]
        found = self.run("overdue", keys, [_SWEEP_HOLD_MS, *due])
        return [_entry(stream.decode(), id, fields) for stream, id, fields in found]

    def close(self) -> None:
        self.redis.close()


def check_server(client: Any) -> None:
    try:
        info = client.info("server") | client.info("memory")
    except redis.exceptions.NoPermissionError:
        log.warning("INFO is not allowed, so Redis's version and eviction policy are unchecked")
        return
    version = str(info["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_REDIS:
        raise InvalidInput(f"Redis {version} is too old; Evitrail needs Redis 7.0 or Valkey")
    # Requests' state expires, so the volatile policies can evict it too.
    if (policy := info["maxmemory_policy"]) != "noeviction":
        raise InvalidInput(
            f"Redis's maxmemory-policy is {policy}, which can drop work; set it to noeviction"
        )


def pairs(flat: Sequence[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _entry(stream: str, id: bytes, fields: Sequence[bytes]) -> Entry:
    return Entry(stream, id.decode(), pairs(fields))


@cache
def _source(name: str) -> str:
    return (resources.files(__package__) / "lua" / f"{name}.lua").read_text()
