"""The base of every worker: it reads one stream, and hands off what it makes of each entry.

An entry leaves its stream only with its hand-off. After a crash, another replica claims it.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from statistics import fmean, median

from evitrail.lanes import lane_keys
from evitrail.streams import RESULT_LIFETIME_MS, Beat
from evitrail.topology import Topology
from evitrail_workers.streams import liveness
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.load_shedding import LoadShedder
from evitrail_workers.streams.replica import Replica
from evitrail_workers.streams.subscriber import subscribe
from evitrail_workers.streams.worker_connection import RedisClock, WorkerConnection

log = logging.getLogger(__name__)

_ATTEMPTS = 3
# A worker takes about this much work at a time, and leaves the rest to the other replicas.
_BATCH_MS = 40
# Finished entries wait no longer than this for the rest of their batch to be started.
_HOLD_SECONDS = 0.02
_RECOVERY_SECONDS = 1.0
# These decide what to shed, so their hand-offs bring back the backlogs.
_SHEDDERS = ("understanding", "fusion")


class Consumer:
    """Runs entries in batches, retries those that fail alone, and then makes dead letters of them.

    A subclass gives `handle` and `give_up`. The heartbeat's thread calls `describe` and `flush`.
    """

    # Whether `handle` gains from getting a batch in one call. If not, it gets entries one by one.
    handles_batches = True
    # With None, a batch is as many entries as it can work through in a moment.
    batch_limit: int | None = None
    # The one that `consume` was last given.
    connection: WorkerConnection

    def __init__(
        self,
        part: str,
        topology: Topology,
        clock: RedisClock,
        lane: int = 0,
        replica: Replica | None = None,
    ) -> None:
        """`replica` is that of the worker's consumers in the other lanes."""
        self.part = part
        self.topology = topology
        self.clock = clock
        self.keys = lane_keys(topology.name, lane)
        self.replica = replica or Replica()
        self.shedder = LoadShedder(topology, self.replica.loads, lane)
        # The stream that it reads in a consumer group, if any, and its name in that group.
        self.stream = self.keys.input_of(part)
        self.name = self.replica.name
        # A plain flag, since a signal handler sets it and must take no lock.
        self.is_stopping = False
        # Consumers of other streams that work under this one's lease, and stop with it.
        self.followers: list[Consumer] = []
        # The heartbeat sets these: some worker holds entries, and a dead one may.
        self.group_has_pending = False
        self.should_claim = True
        self.read_size = 0
        self._finished: list[Handoff] = []
        self._finishing = threading.Lock()

    @property
    def can_read(self) -> bool:
        return not (self.connection.error or self.is_stopping)

    def warm(self) -> None:
        """Loads models and indexes, under a lease. The worker is ready once this returns."""

    def in_lane(self, lane: int) -> "Consumer | None":
        """One that does the same work in a further lane, if that work comes in lanes."""
        return None

    def on_idle(self) -> None:
        """Called whenever a heartbeat's time has passed with no entry."""

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        """One hand-off per entry. If this raises, each entry is tried alone."""
        raise NotImplementedError

    def give_up(self, entry: Entry, error: str) -> Handoff:
        """Ends an entry that failed every attempt."""
        raise NotImplementedError

    def consume(self, connection: WorkerConnection) -> None:
        """Returns when the connection has failed, or the worker is stopping."""
        self.connection = connection
        self.should_claim = True
        subscribe(self)

    def describe(self, beat: Beat) -> None:
        """Fills in its part of the heartbeat."""
        costs = sorted(self.replica.costs_ms.copy())
        # Rerank may skip most entries, and then the median says nothing about the others.
        beat.cost_ms = round(fmean(costs[:-1]) if self.part == "rerank" else median(costs), 4)
        beat.busy_ms = round(self.replica.busy_seconds() * 1000)
        beat.stalled_ms = round(self.replica.stalled_seconds() * 1000)
        beat.trouble = None

    def flush(self, connection: WorkerConnection) -> None:
        """Hands off the finished entries, so that they don't wait for a slow one of their batch."""
        with self._finishing:
            handoffs, self._finished = self._finished, []
            connection.hand_off(handoffs, counts_load=self.part in _SHEDDERS)

    def before_read(self) -> None:
        """Takes over from dead workers, and sets `read_size`."""
        if self.should_claim:
            self.should_claim = False
            self._claim_abandoned()
        cost = self.replica.costs_ms[-1]
        wanted = self.batch_limit or (max(1, int(_BATCH_MS / cost)) if cost else 1)
        self.read_size = min(wanted, self.topology.streams.batch)

    def process(self, entries: Sequence[Entry], attempts: int = 0) -> None:
        """Handles the entries and hands them off. `attempts` counts their earlier starts."""
        groups = deque([entries] if self.handles_batches else [[entry] for entry in entries])
        seconds = 0.0
        while groups:
            # Redis is called between turns, so that a lane which hangs holds up no other.
            with self.replica.turn():
                started = time.monotonic()
                self._work_a_moment(groups, attempts)
                seconds += time.monotonic() - started
            started = time.thread_time()
            self.flush(self.connection)
            seconds += time.thread_time() - started
        self.replica.costs_ms.append(seconds * 1000 / len(entries))

    def give_up_stuck(self, connection: WorkerConnection, entry: Entry) -> None:
        """Makes a dead letter of the entry that the worker it replaces was stuck in."""
        seconds = self.topology.streams.stuck_ms / 1000
        error = f"its worker got no further with it for {seconds:g} s"
        # Replicas that took the entry over from a silent worker were stuck in it too.
        mark = self.keys.stuck(self.part, entry.id)
        is_first = connection.call("SET", mark, "", "NX", "PX", RESULT_LIFETIME_MS)
        if waiting := connection.entries(self.stream, entry.id, entry.id):
            connection.hand_off([self._give_up_safely(waiting[0], error)])
        # A request has been answered at its deadline. A document that is gone has been stored.
        elif is_first and entry.fields and self.part != "ingest":
            connection.add_dead_letter(self._give_up_safely(entry, error))

    def watched(self, entries: Sequence[Entry]) -> AbstractContextManager[object]:
        """Shows the supervisor what the worker is at."""
        return liveness.working_on(entries)

    def _work_a_moment(self, groups: deque[Sequence[Entry]], attempts: int) -> None:
        until = time.monotonic() + _HOLD_SECONDS
        while groups:
            self.replica.begin_entry()
            handoffs = self._attempt(groups.popleft(), attempts)
            with self._finishing:
                self._finished += handoffs
            if time.monotonic() > until:
                return

    def _claim_abandoned(self) -> None:
        """Each dead worker's entry runs alone, so one that kills workers takes no other with it."""
        until = time.monotonic() + _RECOVERY_SECONDS
        while not self.is_stopping and (claimed := self.connection.claim(self.stream, self.name)):
            entry, attempts = claimed
            if attempts < _ATTEMPTS:
                self.process([entry], attempts)
            else:
                error = f"its worker died {attempts} times while holding it"
                may_read = attempts < 2 * _ATTEMPTS
                self.connection.hand_off([self._give_up_safely(entry, error, may_read)])
            if time.monotonic() > until:
                self.should_claim = True
                return

    def _attempt(self, entries: Sequence[Entry], attempts: int) -> list[Handoff]:
        try:
            with self.watched(entries):
                return self.handle(entries)
        # A library's panic, or its call of exit(), is the entry's failure too.
        except BaseException as error:
            if attempts + 1 < _ATTEMPTS or len(entries) > 1:
                return [each for entry in entries for each in self._attempt([entry], attempts + 1)]
            log.debug("entry %s failed", entries[0].id, exc_info=True)
            return [self._give_up_safely(entries[0], f"{type(error).__name__}: {error}")]

    def _give_up_safely(self, entry: Entry, error: str, may_read: bool = True) -> Handoff:
        """If even giving up fails, the entry is set aside unread. The sweeper tells its caller."""
        error = error.encode(errors="replace").decode()
        log.warning("entry %s goes to `evitrail dead`: %r", entry.id, error)
        try:
            if may_read:
                return self.give_up(entry, error)
        except Exception:
            log.debug("entry %s can't be read", entry.id, exc_info=True)
        return Handoff(entry=entry, dead=entry.dead_letter(self.part, error))
