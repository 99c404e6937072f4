"""A worker's second thread. It renews the lease and sweeps due times while the first computes."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from evitrail.errors import EvitrailError
from evitrail.overrides import fingerprint
from evitrail.streams import GROUP, Beat, live_workers, milliseconds
from evitrail.topology import Topology
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.runtime.parcel import Parcel
from evitrail_workers.runtime.roles import Context
from evitrail_workers.runtime.session import Session, pairs

log = logging.getLogger(__name__)

_BEATS_PER_LEASE, _SHORTEST_SLEEP_MS = 4, 5
_HOUR_MS = 3_600_000


class RedisClock:
    """Redis's time in milliseconds, so that hosts with different clocks agree on deadlines."""

    def __init__(self) -> None:
        self._offset = 0.0

    def __call__(self) -> float:
        return wall_clock() + self._offset

    def correct(self, sent_at: float, redis_time: float, received_at: float) -> None:
        """Redis read its clock between our two readings. The offset moves only to make that so."""
        self._offset = min(max(self._offset, redis_time - received_at), redis_time - sent_at)


class Pulse(NamedTuple):
    workers: dict[str, Beat]
    # Entries of this worker's stream that some worker holds.
    pending: int
    # The consumer group had to be made, so Redis is new or has lost its data.
    is_new: bool


class Keeper:
    def __init__(
        self, name: str, topology: Topology, stream: str | None, context: Context, clock: RedisClock
    ) -> None:
        self._name, self._stream, self._context, self._clock = name, stream, context, clock
        self._limits, self._topology = topology.streams, msgspec.json.encode(topology)
        self.fingerprint = shared_fingerprint(topology)

    def beat(self, session: Session, state: Beat) -> Pulse:
        keys, limits, load = session.keys, self._limits, self._context.load
        used = [
            keys.workers,
            keys.due,
            keys.trace,
            keys.dead,
            keys.sequence,
            keys.topology(self.fingerprint),
        ]
        used += [keys.input_of("rerank"), *filter(None, [self._stream])]
        ages = [int(hours * _HOUR_MS) for hours in (limits.trace_hours, limits.dead_hours)]
        arguments = [
            self._name,
            msgspec.json.encode(state),
            limits.lease_ms,
            GROUP,
            self._topology,
            *ages,
        ]
        sent_at = wall_clock()
        at, beats, next_due, pending, is_new, load.in_flight, load.rerank_backlog = session.run(
            "beat", used, arguments
        )
        self._clock.correct(sent_at, milliseconds((int(at[0]), int(at[1]))), wall_clock())
        workers = live_workers(pairs(beats), self._clock())
        load.observe(workers.values())
        session.next_due = float(next_due)
        return Pulse(workers, pending, bool(is_new))

    def sweep_until_next_beat(self, session: Session, is_over: Callable[[], bool]) -> None:
        """Sleeps up to the earliest due time, so an idle worker wakes only to beat."""
        beat_at = time.monotonic() + self._limits.lease_ms / _BEATS_PER_LEASE / 1000
        while not is_over() and (left := beat_at - time.monotonic()) > 0:
            if session.next_due <= self._clock():
                self._sweep(session)
            session.alarm.wait(
                min(left, max(session.next_due - self._clock(), _SHORTEST_SLEEP_MS) / 1000)
            )
            session.alarm.clear()

    def _sweep(self, session: Session) -> None:
        """Answers for the parts that are late, just as their own workers would."""
        moves = []
        for entry in session.overdue(self._clock()):
            try:
                parcel = Parcel.opened(entry, session.keys, ())
            except (KeyError, msgspec.MsgspecError, EvitrailError) as error:
                log.warning("can't sweep an entry of %s: %s", entry.stream, error)
                continue
            moves.append(self._context.dispatch.late(session.keys.part_of(entry.stream), parcel))
        session.hand_off(moves)


def shared_fingerprint(topology: Topology) -> str:
    """Of the settings on which a deployment's workers must agree."""
    settings = msgspec.to_builtins(topology)
    del settings["http"]
    for pool in (*settings["workers"].values(), *settings["custom_retrievers"].values()):
        for local in ("replicas", "device", "threads"):
            pool.pop(local, None)
    return fingerprint(settings)
