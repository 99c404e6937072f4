"""Turns a stage's output into a hand-off. Consumers and the sweeper both use it."""

import msgspec

from evitrail import wire
from evitrail.compression import compressed
from evitrail.envelope import Envelope, Request
from evitrail.streams import DeadLetter, Keys
from evitrail.topology import StagePool, Topology
from evitrail_workers.pipeline import outcome, routing
from evitrail_workers.pipeline.running import Clock, Ending, passed_over, without
from evitrail_workers.streams.chaining import Chain
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry, Handoff, ReplyAddress
from evitrail_workers.streams.load_shedding import LoadShedder

_json = msgspec.json.Encoder().encode
# With a retriever gone, the others get this long, rather than most of the deadline.
_WAIT_WITH_A_PART_ABSENT_MS = 1_000
# What no built-in stage reads once this part has run.
_SPENT = {"fusion": ("rankings",), "selection": ("plan", "shortlist", "ordering")}


class HandoffBuilder:
    def __init__(self, topology: Topology, keys: Keys, shedder: LoadShedder, clock: Clock) -> None:
        self.clock = clock
        self._keys = keys
        self._shedder = shedder
        is_custom = any(
            isinstance(pool, StagePool) and pool.use for pool in topology.pools.values()
        )
        self._spent = {} if is_custom else _SPENT

    def after(
        self,
        part: str,
        encoded: EncodedEnvelope,
        output: Envelope | Ending,
        chain: Chain | None = None,
    ) -> Handoff:
        """Sends the part's output on to the next parts, or answers the caller."""
        request = encoded.envelope.request
        handoff = Handoff(
            entry=encoded.entry,
            key=request.key,
            tag=request.tag or None,
            collection=request.collection,
        )
        if part == "understanding":
            handoff.caller = _caller(request)
            handoff.reply_to = request.reply_to
        if isinstance(output, Ending):
            return self._finish(handoff, encoded, encoded.envelope, output)
        step = routing.next_step(part, output)
        if (
            step
            and step.parts == ["rerank"]
            and (cause := self._shedder.reason_to_shed_rerank(request, self.clock()))
        ):
            step = routing.next_step("rerank", output)
            output = passed_over("rerank", output, cause)
        spent = [*self._spent.get(part, ())]
        while chain and step:
            chained = step.parts[0]
            further = chain.run(chained, output, encoded.ready_at, self.clock)
            if further is None:
                break
            output = further
            spent += self._spent.get(chained, ())
            step = routing.next_step(chained, output)
        if request.record:
            spans = output.spans[len(encoded.envelope.spans) :]
            handoff.traces = [_json(outcome.span_entry(request, span)) for span in spans]
        if step is None:
            return self._finish(handoff, encoded, output, None)
        handoff.join = len(request.parts) if routing.is_retriever(part) else 0
        return self._forward(handoff, encoded, output, step, spent)

    def late(self, part: str, encoded: EncodedEnvelope) -> Handoff:
        return self.after(part, encoded, without(part, encoded.envelope, routing.LATE))

    def failed(self, part: str, encoded: EncodedEnvelope, cause: str) -> Handoff:
        """Does without the part, and keeps the request's query as a dead letter."""
        handoff = self.after(part, encoded, without(part, encoded.envelope, cause))
        query = encoded.whole(encoded.envelope).query
        request = encoded.envelope.request
        fields = {
            "data": wire.encode(query, request.encoding),
            "collection": request.collection.encode(),
            "reply_to": request.reply_to.encode(),
        }
        error = f"{part}: {cause}"
        handoff.dead = DeadLetter(part, error, encoded.entry.id, self._keys.queries, fields)
        return handoff

    def refusal(self, entry: Entry, key: str, caller: ReplyAddress, ending: Ending) -> Handoff:
        """The answer to a caller whose request has no envelope."""
        result = outcome.refusal(caller.id, ending)
        last = outcome.result_entry(
            key, None, result, caller.accepted_at, self.clock(), caller.collection
        )
        return Handoff(
            entry=entry,
            reply_to=caller.reply_to or None,
            tag=caller.tag or None,
            collection=caller.collection,
            payload=wire.encode(result, caller.encoding),
            traces=[_json(last)] if caller.record else [],
        )

    def _forward(
        self,
        handoff: Handoff,
        encoded: EncodedEnvelope,
        output: Envelope,
        step: routing.RouteStep,
        spent: list[str],
    ) -> Handoff:
        handoff.to = step.parts
        handoff.due_at = step.due_at
        handoff.is_due_sooner = routing.is_optional(step.parts[0])
        is_to_retrievers = routing.is_retriever(step.parts[0])
        if is_to_retrievers and any(map(self._shedder.is_absent, step.parts)):
            handoff.due_at = min(handoff.due_at, self.clock() + _WAIT_WITH_A_PART_ABSENT_MS)
        if handoff.join:
            handoff.payload = encoded.part_payload(output)
        else:
            handoff.payload = encoded.payload(output, () if is_to_retrievers else spent)
        return handoff

    def _finish(
        self, handoff: Handoff, encoded: EncodedEnvelope, output: Envelope, ending: Ending | None
    ) -> Handoff:
        envelope = encoded.whole(output)
        request = output.request
        result = outcome.result_of(envelope, ending)
        handoff.reply_to = request.reply_to
        handoff.payload = wire.encode(result, request.encoding)
        if request.compresses:
            handoff.payload = compressed(handoff.payload)
        # A caller that was refused or failed may send the same event again, and have it run.
        handoff.repeat_ms = request.repeat_ms if ending is None or request.tag else 0
        if request.record:
            last = outcome.result_entry(
                request.key,
                envelope.query,
                result,
                request.accepted_at,
                self.clock(),
                request.collection,
            )
            handoff.traces = [*handoff.traces, _json(last)]
        return handoff


def _caller(request: Request) -> ReplyAddress:
    return ReplyAddress(*(getattr(request, name) for name in ReplyAddress.__struct_fields__))
