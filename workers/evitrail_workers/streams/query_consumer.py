"""Consumes the queries stream: checks and admits each event, then runs understanding on it."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from evitrail import limits, wire
from evitrail.errors import InvalidInput
from evitrail.queries import DEFAULT_DEADLINE_MS, parse_query
from evitrail.streams import RESULT_LIFETIME_MS
from evitrail.topology import Topology
from evitrail_workers.pipeline import routing
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.running import Ending
from evitrail_workers.stages.stage import Stage
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry, Handoff, ReplyAddress
from evitrail_workers.streams.handoff_builder import HandoffBuilder
from evitrail_workers.streams.load_shedding import LoadShedder
from evitrail_workers.streams.stage_consumer import StageConsumer
from evitrail_workers.streams.worker_connection import RedisClock

_PART = "understanding"
# A Python client resends only until just after the deadline.
_CLIENT_RESEND_MS = 2_000
# Refusals cost a fraction as much in full batches, which leaves the cores to the admitted requests.
_REFUSING_LINGER_SECONDS = 0.025
_OVERLOADED = "overloaded: it could not be answered by its deadline"


class _Deadline(msgspec.Struct):
    deadline_ms: int = DEFAULT_DEADLINE_MS


class QueryAdmitter:
    """Turns a query event into a request, or into its refusal."""

    def __init__(self, topology: Topology, builder: HandoffBuilder, shedder: LoadShedder) -> None:
        self._admission = Admission(topology, shedder.is_wanted)
        self._builder = builder

    def admit(self, entry: Entry) -> EncodedEnvelope:
        if b"data" not in entry.fields:
            raise InvalidInput("the entry has no field named 'data'")
        data = entry.data
        tag = entry.text(b"tag")
        collection = entry.collection
        query = parse_query(wire.decode_event(data, limits.QUERY_EVENT_BYTES))
        reply_to = entry.text(b"reply_to") or query.reply_to or query.id
        if reply_to is None:
            raise InvalidInput(
                "a query needs an 'id' or a 'reply_to', or its result has nowhere to go"
            )
        # Only an event with an id can be told from a new one with the same words.
        identity = wire.encode((data, collection, reply_to, tag, None if query.id else entry.id))
        envelope = self._admission.admit(
            query,
            hashlib.blake2b(identity, digest_size=16).hexdigest(),
            # One entry with an id of the caller's choosing can put all later ids in the future.
            min(entry.added_at, self._builder.clock()),
            collection=collection,
            reply_to=reply_to,
            encoding=wire.encoding_of(data),
            compresses=entry.text(b"accept") == "zstd",
            tag=tag or "",
            repeat_ms=query.deadline_ms + _CLIENT_RESEND_MS if tag else RESULT_LIFETIME_MS,
        )
        return EncodedEnvelope.admitted(entry, envelope)

    def refuse(self, entry: Entry, ending: Ending) -> Handoff:
        data = entry.data
        address = wire.Address.of(data)
        caller = ReplyAddress(
            id=address.id or entry.id,
            reply_to=entry.text(b"reply_to") or address.reply_to or address.id or "",
            tag=entry.text(b"tag") or "",
            encoding=wire.encoding_of(data),
            accepted_at=min(entry.added_at, self._builder.clock()),
            deadline_at=0.0,
            record=False,
        )
        # No collection's log takes an event that names none rightly.
        with suppress(InvalidInput):
            caller.collection = entry.collection
            caller.record = True
        handoff = self._builder.refusal(entry, entry.id, caller, ending)
        if not caller.reply_to:
            shortened = entry.fields | {b"data": data[: limits.QUERY_EVENT_BYTES + 1]}
            handoff.dead = entry._replace(fields=shortened).dead_letter(_PART, ending.error)
        return handoff

    def expire(self, entry: Entry) -> Handoff | None:
        """The failure of an event whose deadline has passed before it was admitted."""
        if self._builder.clock() <= entry.added_at + _deadline_ms(entry):
            return None
        try:
            return self._builder.late(_PART, self.admit(entry))
        except InvalidInput as error:
            return self.refuse(entry, Ending("rejected", str(error)))
        except Exception:
            return self.refuse(entry, Ending("failed", f"{_PART}: {routing.LATE}"))


class QueryConsumer(StageConsumer):
    def __init__(
        self,
        topology: Topology,
        clock: RedisClock,
        stage: Stage,
        lane: int = 0,
        first: StageConsumer | None = None,
    ) -> None:
        super().__init__(_PART, topology, clock, stage, None, lane, first)
        self._admitter = QueryAdmitter(topology, self.builder, self.shedder)
        self._has_refused = False

    def in_lane(self, lane: int) -> StageConsumer:
        return QueryConsumer(self.topology, RedisClock(), self._stage, lane, self)

    def process(self, entries: Sequence[Entry], attempts: int = 0) -> None:
        self._has_refused = False
        super().process(entries, attempts)
        if self._has_refused and not attempts and len(entries) < self.read_size:
            time.sleep(_REFUSING_LINGER_SECONDS)

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        refusals = []
        admitted = []
        for entry in entries:
            try:
                encoded = self._admitter.admit(entry)
            except InvalidInput as error:
                refusals.append(self._admitter.refuse(entry, Ending("rejected", str(error))))
                continue
            request = encoded.envelope.request
            now = self.clock()
            if now < request.deadline_at and (retry_ms := self.shedder.refusal_ms(request, now)):
                self._has_refused = True
                busy = Ending("rejected", _OVERLOADED, retry_ms)
                refusals.append(self.builder.after(_PART, encoded, busy))
            else:
                admitted.append(encoded)
        return refusals + self.run(admitted)

    def give_up(self, entry: Entry, error: str) -> Handoff:
        handoff = self._admitter.refuse(entry, Ending("failed", f"{_PART}: {error}"))
        handoff.dead = entry.dead_letter(_PART, error)
        return handoff


def _deadline_ms(entry: Entry) -> int:
    try:
        return min(max(0, entry.peek(_Deadline).deadline_ms), limits.DEADLINE_MS)
    except InvalidInput:
        return DEFAULT_DEADLINE_MS
