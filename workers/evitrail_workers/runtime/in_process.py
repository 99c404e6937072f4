"""Runs requests through the stages in this process, with the same routing as on streams."""

import logging
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from evitrail.envelope import Envelope, Request
from evitrail.errors import EvitrailError, InvalidInput
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.traces import TraceEntry
from evitrail_workers.pipeline import outcome, routing
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.running import (
    Ending,
    after_crash,
    after_error,
    joined,
    run_stage,
    wall_clock,
    without,
)
from evitrail_workers.stages.stage import Stage

log = logging.getLogger(__name__)

_THREADS = 64


class InProcessRunner:
    def __init__(
        self,
        admission: Admission,
        stages: Mapping[str, Stage],
        record: Callable[[list[TraceEntry]], None],
    ) -> None:
        self._admission, self._stages, self._record = admission, stages, record
        # Optional parts run on these, so that a request can go on when one is late.
        self._pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="stage")
        self._warmed: set[tuple[str, str | None]] = set()

    def ask(self, query: Query) -> Result:
        key = uuid.uuid4().hex
        try:
            envelope = self._admission.admit(query, key, wall_clock())
        except InvalidInput as error:
            return outcome.refusal(query.id or key, Ending("rejected", str(error)))
        envelope, ending = self._warmed_run(envelope)
        result, request = outcome.result_of(envelope, ending), envelope.request
        if request.record:
            entries = [outcome.span_entry(request, span) for span in envelope.spans]
            self._record(
                [
                    *entries,
                    outcome.result_entry(key, query, result, request.accepted_at, wall_clock()),
                ]
            )
        return result

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _warmed_run(self, envelope: Envelope) -> tuple[Envelope, Ending | None]:
        """Loading a model takes none of the deadline, as workers on streams load theirs first."""
        request = envelope.request
        if (request.settings_hash, request.until) not in self._warmed:
            try:
                self._warm(request)
            except EvitrailError as error:
                return envelope, Ending("failed", str(error))
            loading = wall_clock() - request.accepted_at
            request.accepted_at += loading
            request.deadline_at += loading
        return self._run(envelope)

    def _warm(self, request: Request) -> None:
        parts = [
            *request.parts,
            *["rerank"] * request.settings.rerank.enabled,
            "fusion",
            "selection",
        ]
        for loading in [self._pool.submit(self._stages[part].warm, request) for part in parts]:
            loading.result()
        if len(self._warmed) > 1_000:
            self._warmed.clear()
        self._warmed.add((request.settings_hash, request.until))

    def _run(self, envelope: Envelope) -> tuple[Envelope, Ending | None]:
        step: routing.Step | None = routing.first_step(envelope.request)
        while step:
            outputs = self._run_step(step, envelope)
            if ending := next((output for output in outputs if isinstance(output, Ending)), None):
                return envelope, ending
            parts = [output for output in outputs if isinstance(output, Envelope)]
            envelope = parts[0] if len(parts) == 1 else joined(envelope, parts)
            step = routing.next_step(step.parts[0], envelope)
        return envelope, None

    def _run_step(self, step: routing.Step, envelope: Envelope) -> list[Envelope | Ending]:
        now = wall_clock()
        if now > step.due_at:
            return [without(part, envelope, routing.LATE) for part in step.parts]
        if not routing.is_optional(step.parts[0]):
            return [self._attempt(step.parts[0], envelope, now)]
        # The last part is the slowest by default, so it starts first.
        running = {
            part: self._pool.submit(self._attempt, part, envelope, now)
            for part in reversed(step.parts)
        }
        return [_awaited(running[part], part, envelope, step.due_at) for part in step.parts]

    def _attempt(self, part: str, envelope: Envelope, ready_at: float) -> Envelope | Ending:
        try:
            return run_stage(self._stages[part], part, [envelope], [ready_at], wall_clock)[0]
        except EvitrailError as error:
            return after_error(part, envelope, error)
        except Exception as error:
            log.debug("%s failed", part, exc_info=True)
            return after_crash(part, error)


def _awaited(
    work: Future[Envelope | Ending], part: str, envelope: Envelope, due_at: float
) -> Envelope | Ending:
    try:
        return work.result(max(0.0, due_at - wall_clock()) / 1000)
    except TimeoutError:
        work.cancel()
        return without(part, envelope, routing.LATE)
