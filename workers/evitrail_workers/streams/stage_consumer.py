"""Runs one stage on the envelopes in its stream."""

import logging
import threading
from collections.abc import Sequence

from evitrail.envelope import Envelope
from evitrail.errors import EvitrailError
from evitrail.streams import Beat
from evitrail.topology import Topology
from evitrail_workers.pipeline import routing
from evitrail_workers.pipeline.running import Ending, after_error, run_stage
from evitrail_workers.stages.stage import Stage
from evitrail_workers.streams.chaining import Chain
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.handoff_builder import HandoffBuilder
from evitrail_workers.streams.process import Starvation
from evitrail_workers.streams.worker_connection import RedisClock

log = logging.getLogger(__name__)

# A process holds one retried entry at a time, so that one which kills it counts against no other.
_CLAIMING = threading.Lock()
_CLAIM_WAIT_SECONDS = 0.1


class StageConsumer(Consumer):
    def __init__(
        self,
        part: str,
        topology: Topology,
        clock: RedisClock,
        stage: Stage,
        chain: Chain | None = None,
        lane: int = 0,
        first: "StageConsumer | None" = None,
    ) -> None:
        """`first` is the worker's consumer in the first lane, which warms the stage for all."""
        super().__init__(part, topology, clock, lane, first.replica if first else None)
        self.builder = HandoffBuilder(topology, self.keys, self.shedder, clock)
        self.handles_batches = type(stage).run_batch is not Stage.run_batch
        self._stage = stage
        self._chain = chain
        self._reads = {*stage.reads, *(chain.reads if chain else ())}
        self._first = first
        self._starvation = Starvation() if part == "rerank" and not first else None

    def in_lane(self, lane: int) -> Consumer:
        clock = RedisClock()
        return StageConsumer(self.part, self.topology, clock, self._stage, self._chain, lane, self)

    def warm(self) -> None:
        self._stage.warm()
        if self._chain:
            self._chain.warm()
        self.batch_limit = self._stage.batch_limit()

    def describe(self, beat: Beat) -> None:
        if self._first:
            self._first.describe(beat)
        else:
            super().describe(beat)
            beat.starved = self._starvation.share() if self._starvation else 0.0

    def before_read(self) -> None:
        self.batch_limit = (self._first or self).batch_limit
        super().before_read()

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        return self.run(
            [EncodedEnvelope.opened(entry, self.keys, self._reads) for entry in entries]
        )

    def give_up(self, entry: Entry, error: str) -> Handoff:
        return self.builder.failed(self.part, EncodedEnvelope.opened(entry, self.keys, ()), error)

    def run(self, inputs: Sequence[EncodedEnvelope]) -> list[Handoff]:
        """Runs the stage on those that are still in time. Expired work is not computed."""
        now = self.clock()
        handoffs = []
        timely = []
        for encoded in inputs:
            if now > routing.due_at(self.part, encoded.envelope.request):
                handoffs.append(self.builder.late(self.part, encoded))
            else:
                timely.append(encoded)
        outputs = self._outputs(timely) if timely else []
        for encoded, output in zip(timely, outputs, strict=True):
            handoffs.append(self.builder.after(self.part, encoded, output, self._chain))
        return handoffs

    def _claim_abandoned(self) -> None:
        """If another thread is at it, the heartbeat soon asks again."""
        if _CLAIMING.acquire(timeout=_CLAIM_WAIT_SECONDS):
            try:
                super()._claim_abandoned()
            finally:
                _CLAIMING.release()

    def _outputs(self, inputs: Sequence[EncodedEnvelope]) -> Sequence[Envelope | Ending]:
        envelopes = [encoded.envelope for encoded in inputs]
        ready_at = [encoded.ready_at for encoded in inputs]
        try:
            return run_stage(self._stage, self.part, envelopes, ready_at, self.clock)
        except Exception as error:
            if not (isinstance(error, EvitrailError) or routing.is_optional(self.part)):
                raise
            log.debug("%s failed", self.part, exc_info=True)
            if len(inputs) == 1:
                return [after_error(self.part, envelopes[0], error)]
            return [output for encoded in inputs for output in self._outputs([encoded])]
