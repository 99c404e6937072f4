"""A consumer of a second stream, on another thread of a worker and under that worker's lease."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import redis

from evitrail.streams import GROUP
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.worker_connection import WorkerConnection


class Follower(Consumer):
    def __init__(self, leader: Consumer, stream: str) -> None:
        super().__init__(leader.part, leader.topology, leader.clock)
        self.stream = stream
        self.name = leader.name
        leader.followers.append(self)
        self.is_stopping = leader.is_stopping

    def consume(self, connection: WorkerConnection) -> None:
        # The group may exist. A full Redis refuses it, and then the subscriber makes do.
        with suppress(redis.ResponseError):
            connection.call("XGROUP", "CREATE", self.stream, GROUP, 0, "MKSTREAM")
        super().consume(connection)

    def before_read(self) -> None:
        self.should_claim = self.should_claim and bool(self.connection.call("XLEN", self.stream))
        super().before_read()

    def on_idle(self) -> None:
        # Finished entries are deleted, so any that is left may be a dead worker's.
        self.group_has_pending = bool(self.connection.call("XLEN", self.stream))

    def watched(self, entries: Sequence[Entry]) -> AbstractContextManager[object]:
        """The supervisor is shown the leader's thread."""
        return nullcontext()
