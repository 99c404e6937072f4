"""Answers for the parts that are late, just as their own workers would."""

import msgspec

from evitrail_workers.pipeline.running import Ending
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry, Handoff, ReplyAddress
from evitrail_workers.streams.handoff_builder import HandoffBuilder
from evitrail_workers.streams.query_consumer import QueryAdmitter
from evitrail_workers.streams.worker_connection import WorkerConnection

_REQUESTS_AT_ONCE = 200
_QUERIES_AT_ONCE = 1_000
# For this long, other workers leave a swept request alone.
_HOLD_MS = 100


class Sweeper:
    """Every worker has one. Only the first hand-off counts, so sweepers needn't agree."""

    def __init__(self, consumer: Consumer) -> None:
        self._keys = consumer.keys
        self._clock = consumer.clock
        self._builder = HandoffBuilder(
            consumer.topology, consumer.keys, consumer.shedder, consumer.clock
        )
        self._admitter = QueryAdmitter(consumer.topology, self._builder, consumer.shedder)
        self._last_query = "0"

    def sweep_requests(self, connection: WorkerConnection) -> None:
        """Sends on or ends the overdue requests, and learns when the next one is due."""
        now = self._clock()
        connection.forget_due_times()
        head = connection.call("ZRANGE", self._keys.due, 0, _REQUESTS_AT_ONCE, "WITHSCORES")
        due: list[str] = []
        for key, due_at in zip(head[::2], map(float, head[1::2]), strict=True):
            if due_at > now or len(due) == _REQUESTS_AT_ONCE:
                connection.wake_at(due_at)
                break
            due.append(key.decode())
        if not due:
            return
        connection.wake_at(now + _HOLD_MS)
        keys = [self._keys.due, *map(self._keys.request, due), *connection.stage_streams]
        handoffs = []
        for key, caller, found in connection.run("overdue", keys, [_HOLD_MS, *due]):
            entries = [Entry.of(stream.decode(), id, fields) for stream, id, fields in found]
            handoffs += self._late(key.decode(), caller, entries)
        connection.hand_off(handoffs)

    def sweep_queries(self, connection: WorkerConnection) -> None:
        """Queries have no due time until they are admitted, so they are read for their deadline."""
        entries = connection.entries_after(self._keys.queries, self._last_query, _QUERIES_AT_ONCE)
        self._last_query = entries[-1].id if len(entries) == _QUERIES_AT_ONCE else "0"
        connection.hand_off(list(filter(None, map(self._admitter.expire, entries))))

    def _late(self, key: str, caller: bytes, entries: list[Entry]) -> list[Handoff]:
        handoffs = []
        try:
            for entry in entries:
                encoded = EncodedEnvelope.opened(entry, self._keys, ())
                handoffs.append(self._builder.late(self._keys.part_of(entry.stream), encoded))
        except Exception as error:
            return self._lost(key, caller, entries, f"its envelope can't be read: {error}")
        return handoffs or self._lost(key, caller, [], "its envelope was lost; see `evitrail dead`")

    def _lost(self, key: str, caller: bytes, entries: list[Entry], error: str) -> list[Handoff]:
        """Until the deadline, a worker of another version may be able to go on with it."""
        address = msgspec.msgpack.decode(caller, type=ReplyAddress)
        if self._clock() < address.deadline_at:
            return []
        entry = entries[0] if entries else Entry(self._keys.queries, "0-0", {})
        handoff = self._builder.refusal(entry, key, address, Ending("failed", error))
        handoff.key = key
        handoff.lost = True
        if entries:
            handoff.dead = entry.dead_letter(self._keys.part_of(entry.stream), error)
        return [handoff]
