"""Takes envelopes through the stages in this process, with the same routing as on streams."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from functools import partial

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.envelope import Envelope
from evitrail.errors import EvitrailError, InvalidInput
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.traces import TraceEntry
from evitrail_workers.pipeline import outcome, routing
from evitrail_workers.pipeline.admission import Admission, has_work
from evitrail_workers.pipeline.running import (
    Ending,
    after_error,
    joined,
    run_stage,
    wall_clock,
    without,
)
from evitrail_workers.pipeline.threads import DaemonPool
from evitrail_workers.stages.stage import Stage

log = logging.getLogger(__name__)

# Each late call holds a thread. A part with this many is not called until one of them returns.
_MOST_LATE_CALLS = 16
_HUNG = "its earlier calls have not returned"


class LocalLoop:
    """The stage loop. It waits for each part in turn, and a part's error is the caller's."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self._stages = stages

    def run(
        self, envelope: Envelope, done: str | None = None, stop_before: Collection[str] = ()
    ) -> Envelope:
        """Goes on from the part `done`, or from the start."""
        step = routing.next_step(done, envelope) if done else routing.first_step(envelope.request)
        while step and step.parts[0] not in stop_before:
            parts = [p for p in step.parts if p not in SUPPLEMENTARY or has_work(self._stages[p])]
            envelope = self.run_step(step._replace(parts=parts), envelope)
            step = routing.next_step(step.parts[0], envelope)
        return envelope

    def run_step(self, step: routing.RouteStep, envelope: Envelope) -> Envelope:
        outputs = self._run_parts(step, envelope)
        return outputs[0] if len(outputs) == 1 else joined(envelope, outputs)

    def _run_parts(self, step: routing.RouteStep, envelope: Envelope) -> list[Envelope]:
        return [self._run_part(part, envelope, wall_clock()) for part in step.parts]

    def _run_part(self, part: str, envelope: Envelope, ready_at: float) -> Envelope:
        return run_stage(self._stages[part], part, [envelope], [ready_at], wall_clock)[0]


class _Ended(Exception):
    """Carries the envelope so far and its `Ending` out of the loop."""


class PartThreads(DaemonPool):
    """Optional parts run on these, so that a request can go on when one is late."""

    def __init__(self) -> None:
        super().__init__()
        self.late: dict[str, set[Future[Envelope | Ending]]] = defaultdict(set)


class QueryRunner(LocalLoop):
    """Answers queries by their deadlines, without any optional part that is late or fails."""

    def __init__(
        self,
        admission: Admission,
        stages: Mapping[str, Stage],
        record: Callable[[list[TraceEntry]], None],
        threads: PartThreads,
    ) -> None:
        super().__init__(stages)
        self._admission = admission
        self._record = record
        self._pool = threads
        self._late = threads.late
        self._warmed: set[tuple[str | None, ...]] = set()

    def ask(self, query: Query, collection: str = DEFAULT_COLLECTION) -> Result:
        """`collection` labels the request. The stages decide what is searched."""
        key = uuid.uuid4().hex
        try:
            envelope = self._admission.admit(query, key, wall_clock(), collection=collection)
        except InvalidInput as error:
            return outcome.refusal(query.id or key, Ending("rejected", str(error)))
        request = envelope.request
        ending = None
        try:
            self._warm(envelope)
            envelope = self.run(envelope)
        except _Ended as ended:
            envelope, ending = ended.args
        result = outcome.result_of(envelope, ending)
        if request.record:
            last = outcome.result_entry(
                key, query, result, request.accepted_at, wall_clock(), collection
            )
            self._record([*(outcome.span_entry(request, span) for span in envelope.spans), last])
        return result

    def _warm(self, envelope: Envelope) -> None:
        """Loads the request's models outside its deadline, as workers on streams do."""
        request = envelope.request
        kind = (request.settings_hash, request.until, *request.parts)
        if kind in self._warmed:
            return
        rerank = ["rerank"] if request.settings.rerank.enabled else []
        parts = [*request.parts, *rerank, "fusion", "selection"]
        warming = [self._pool.submit(partial(self._stages[part].warm, request)) for part in parts]
        try:
            for loading in warming:
                loading.result()
        except EvitrailError as error:
            raise _Ended(envelope, Ending("failed", str(error))) from None
        if len(self._warmed) > 1_000:
            self._warmed.clear()
        self._warmed.add(kind)
        waited = wall_clock() - request.accepted_at
        request.accepted_at += waited
        request.deadline_at += waited

    def _run_parts(self, step: routing.RouteStep, envelope: Envelope) -> list[Envelope]:
        outputs = []
        for output in self._attempts(step, envelope):
            if isinstance(output, Ending):
                raise _Ended(envelope, output)
            outputs.append(output)
        return outputs

    def _attempts(self, step: routing.RouteStep, envelope: Envelope) -> list[Envelope | Ending]:
        now = wall_clock()
        if now > step.due_at:
            return [without(part, envelope, routing.LATE) for part in step.parts]
        if not routing.is_optional(step.parts[0]):
            return [self._attempt(step.parts[0], envelope, now)]
        # Supplementary retrievers follow the others, and so find the query embedded.
        first = [part for part in step.parts if part not in SUPPLEMENTARY]
        outputs = self._side_by_side(first, envelope, step.due_at)
        if later := [part for part in step.parts if part in SUPPLEMENTARY]:
            outputs |= self._side_by_side(later, envelope, step.due_at)
        return [outputs[part] for part in step.parts]

    def _side_by_side(
        self, parts: list[str], envelope: Envelope, due_at: float
    ) -> dict[str, Envelope | Ending]:
        now = wall_clock()
        # The last part is the slowest by default, so it starts first.
        running = {
            part: self._pool.submit(partial(self._attempt, part, envelope, now))
            for part in reversed(parts)
            if len(self._late[part]) < _MOST_LATE_CALLS
        }
        return {
            part: self._awaited(running[part], part, envelope, due_at)
            if part in running
            else without(part, envelope, _HUNG)
            for part in parts
        }

    def _attempt(self, part: str, envelope: Envelope, ready_at: float) -> Envelope | Ending:
        try:
            return self._run_part(part, envelope, ready_at)
        except Exception as error:
            log.debug("%s failed", part, exc_info=True)
            return after_error(part, envelope, error)

    def _awaited(
        self, work: Future[Envelope | Ending], part: str, envelope: Envelope, due_at: float
    ) -> Envelope | Ending:
        try:
            # Only a library's panic, or its call of exit(), gets past `_attempt`.
            error = work.exception(max(0.0, due_at - wall_clock()) / 1000)
        except TimeoutError:
            self._late[part].add(work)
            work.add_done_callback(self._late[part].discard)
            return without(part, envelope, routing.LATE)
        return after_error(part, envelope, error) if error else work.result()
