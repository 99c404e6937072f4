"""A deployment as Redis shows it, over all the lanes that can be reached."""

import heapq
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import redis

from evitrail.connection import SlotDown, connect, count_lanes, locate, unreachable
from evitrail.errors import InvalidInput
from evitrail.lanes import lane_keys, lanes_in
from evitrail.streams import Beat, DeadLetter
from evitrail.topology import Topology
from evitrail.traces import TraceEntry
from evitrail_workers.streams.lane_monitor import LaneMonitor
from evitrail_workers.streams.status import LOCAL_SETTINGS, PoolStatus, Status, read_status

if TYPE_CHECKING:
    from evitrail_workers.traces.log import TraceLog

__all__ = ["LOCAL_SETTINGS", "Monitor", "PoolStatus", "Status", "monitoring"]

_FOLLOW_WAIT_MS = 1_000
_FOLLOW_POLL_SECONDS = 0.05
_REOPEN_SECONDS = 5
_COLLECTOR_SECONDS = 3


@contextmanager
def monitoring(url: str, name: str, at_least: int = 1) -> Iterator["Monitor"]:
    """Trouble with Redis becomes one clear error. `at_least` adds lanes that Redis doesn't list."""
    try:
        with closing(Monitor(url, name, at_least)) as monitor:
            monitor.open()
            yield monitor
    except redis.RedisError as error:
        raise unreachable(url, error) from None


class Monitor:
    """A place in the traces is each lane's entry id, joined by commas."""

    def __init__(self, url: str, name: str, at_least: int = 1) -> None:
        self._url = url
        self.name = name
        self._clients: dict[str, Any] = {}
        self._opened_at = 0.0
        self.count = at_least
        # Those that are up, by number, and why each of the others is not.
        self.lanes: dict[int, LaneMonitor] = {}
        self.down: dict[int, str] = {}
        self.located: dict[int, str] = {}

    def open(self) -> None:
        """Finds the lanes, or raises if none is up. A server that fails is tried only once."""
        failed: dict[str, Exception] = {}
        lanes: dict[int, LaneMonitor] = {}
        down: dict[int, str] = {}
        while (number := len(lanes) + len(down)) < self.count:
            try:
                lanes[number] = self._open_lane(number, failed)
            except (redis.RedisError, SlotDown) as error:
                down[number] = str(error)
                if not number:
                    self.count = max(self.count, count_lanes(self._url, self.name, error))
        self.lanes = lanes
        self.down = down
        self._opened_at = time.monotonic()
        if not self.lanes:
            raise unreachable(self._url, self.down[0])

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    @property
    def servers(self) -> list[Any]:
        """A client for each server that holds a lane."""
        return list({id(lane.redis): lane.redis for lane in self.lanes.values()}.values())

    def raise_lanes(self, count: int) -> None:
        """Workers take the number up at their next beat, and clients once workers serve."""
        if count < self.count:
            raise InvalidInput(f"there are {self.count} lanes, and their number can't fall")
        for lane in self.lanes.values() if count > self.count else ():
            lane.redis.set(lane.keys.lanes, count)
        self.open()

    def now(self) -> float:
        """On the clock of the first lane that is up."""
        return next(iter(self.lanes.values())).now()

    def workers(self) -> list[Beat]:
        """Each once, if it has a lease in any lane."""
        found: dict[str, Beat] = {}
        for lane in self.lanes.values():
            found = lane.workers_by_name() | found
        return [found[name] for name in sorted(found)]

    def topology(self, workers: list[Beat]) -> Topology | None:
        """The topology that most workers run."""
        return next(filter(None, (lane.topology(workers) for lane in self.lanes.values())), None)

    def status(self, fallback: Topology, revision: int | None = None) -> Status:
        workers = self.workers()
        topology = self.topology(workers) or fallback
        return read_status([*self.lanes.values()], self.down, workers, topology, revision)

    def newest_trace_id(self) -> str:
        """For a lane that is down, the present time stands in."""
        now = f"{self.now():.0f}-0" if self.down else ""
        return ",".join(
            self.lanes[number].newest_trace_id() if number in self.lanes else now
            for number in range(self.count)
        )

    def traces_back_from(self, newest: str) -> Iterator[TraceEntry]:
        ids = self._ids(newest)
        each_lanes = [lane.traces_back_from(ids[number]) for number, lane in self.lanes.items()]
        return heapq.merge(*each_lanes, key=_ended_at, reverse=True)

    def traces_after(self, after: str) -> tuple[str, list[TraceEntry]]:
        """Waits up to a second for more entries. Also gives the place to go on from."""
        if time.monotonic() > self._opened_at + _REOPEN_SECONDS:
            self.open()
        ids = self._ids(after)
        wait_ms = _FOLLOW_WAIT_MS if self.count == 1 else None
        each_lanes = []
        for number, lane in self.lanes.items():
            ids[number], entries = lane.traces_after(ids[number], wait_ms)
            each_lanes.append(entries)
        if not wait_ms and not any(each_lanes):
            time.sleep(_FOLLOW_POLL_SECONDS)
        return ",".join(ids), list(heapq.merge(*each_lanes, key=_ended_at))

    def wait_for_collector(self, log: "TraceLog") -> None:
        """Gives it a moment to log the traces that the lanes hold now."""
        give_up_at = time.monotonic() + _COLLECTOR_SECONDS
        newest = {number: lane.newest_trace_id() for number, lane in self.lanes.items()}
        for number, id in newest.items():
            while not log.position(number).has_reached(id) and time.monotonic() < give_up_at:
                time.sleep(0.02)

    def dead_letters(self) -> Iterator[tuple[str, DeadLetter]]:
        """Outside the first lane, a letter's id begins with its lane: `2/1767225600000-0`."""
        for number, lane in self.lanes.items():
            for id, letter in lane.dead_letters():
                yield f"{number}/{id}" if number else id, letter

    def can_requeue(self, id: str, letter: DeadLetter) -> bool:
        keys = self._lane_of(id).keys
        return letter.stream in (keys.queries, keys.documents, keys.feedback)

    def requeue(self, id: str, letter: DeadLetter) -> None:
        """Adds before it deletes, so that a failure between them loses nothing."""
        if not self.can_requeue(id, letter):
            raise InvalidInput(f"{id} holds no event, only an envelope that can't be read")
        self._lane_of(id).redis.xadd(letter.stream, letter.fields)
        self.discard(id)

    def discard(self, id: str) -> None:
        self._lane_of(id).discard(id.rpartition("/")[2])

    def _lane_of(self, letter_id: str) -> LaneMonitor:
        return self.lanes[int(letter_id.rpartition("/")[0] or 0)]

    def _ids(self, place: str) -> list[str]:
        """A lane that was added since then is read from its start."""
        ids = place.split(",")
        return ids + ["0-0"] * (self.count - len(ids))

    def _open_lane(self, number: int, failed: dict[str, Exception]) -> LaneMonitor:
        keys = lane_keys(self.name, number)
        server = self.located[number] = locate(self._url, keys)
        if server in failed:
            raise failed[server]
        if server not in self._clients:
            self._clients[server] = connect(server)
        try:
            self.count = max(self.count, lanes_in(self._clients[server].get(keys.lanes)))
        except (redis.ConnectionError, redis.TimeoutError) as error:
            failed[server] = error
            raise
        return LaneMonitor(self._clients[server], keys.tag)


def _ended_at(entry: TraceEntry) -> float:
    return entry.started_at + entry.elapsed_ms
