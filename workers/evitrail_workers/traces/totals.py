"""Counts and latency histograms of one stage, summed over its replicas."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.results import LATER_STAGES, STAGES
from evitrail.traces import RESULT_STAGE

# Each bucket is 5% wider than the last, so a percentile is within 2.5% of the truth.
_GROWTH = math.log(1.05)
_SMALLEST_MS = 0.001

Histogram = dict[int, int]


class EntrySummary(Struct):
    """The fields of a trace entry that the log decodes. It stores the rest as it came."""

    class Outcome(Struct):
        class Query(Struct):
            text: str
            principals: list[str] = []

        status: str
        query: Query | None = None

    request: str
    key: str
    stage: str
    collection: str = DEFAULT_COLLECTION
    count_in: int = 0
    count_out: int = 0
    queued_ms: float = 0.0
    elapsed_ms: float = 0.0
    started_at: float = 0.0
    notes: dict[str, object] = {}
    outcome: Outcome | None = None

    def is_by(self, principals: Sequence[str]) -> bool:
        """Only a request's last entry says who asked."""
        query = self.outcome.query if self.outcome else None
        return query is not None and not set(query.principals).isdisjoint(principals)


class Totals(Struct):
    runs: int = 0
    count_in: int = 0
    count_out: int = 0
    # Results by status; for a stage, how often it was skipped or passed over.
    events: dict[str, int] = {}
    queued: Histogram = {}
    elapsed: Histogram = {}

    def add(self, entry: EntrySummary) -> None:
        self.runs += 1
        self.count_in += entry.count_in
        self.count_out += entry.count_out
        events = (
            [entry.outcome.status]
            if entry.outcome
            else entry.notes.keys() & {"skipped", "passed_over"}
        )
        for event in events:
            self.events[event] = self.events.get(event, 0) + 1
        if not entry.notes.keys() & {"skipped", "passed_over"}:
            _observe(self.queued, entry.queued_ms)
            _observe(self.elapsed, entry.elapsed_ms)


def percentile(histogram: Histogram, share: float) -> float:
    left = share * sum(histogram.values())
    for bucket in sorted(histogram):
        if (left := left - histogram[bucket]) <= 0:
            return round(_SMALLEST_MS * math.exp(bucket * _GROWTH), 3) if bucket else 0.0
    return 0.0


def _observe(histogram: Histogram, milliseconds: float) -> None:
    bucket = (
        round(math.log(milliseconds / _SMALLEST_MS) / _GROWTH) if milliseconds > _SMALLEST_MS else 0
    )
    histogram[bucket] = histogram.get(bucket, 0) + 1


class StageStats(Struct):
    stage: str
    runs: int
    count_in: int
    count_out: int
    queued_ms: dict[str, float]
    elapsed_ms: dict[str, float]
    events: dict[str, int]


class Stats(Struct):
    requests: int
    missed_spans: int
    stages: list[StageStats]


def summarise(totals: Mapping[str, Totals], missed: int) -> Stats:
    """Stages in the pipeline's order, with users' retrievers after the built-in ones."""
    order = [
        *(stage for stage in STAGES if stage not in LATER_STAGES),
        *sorted(totals.keys() - {*STAGES, RESULT_STAGE}),
        *LATER_STAGES,
        RESULT_STAGE,
    ]
    stages = [_stats(stage, totals[stage]) for stage in order if stage in totals]
    return Stats(totals.get(RESULT_STAGE, Totals()).runs, missed, stages)


def _stats(stage: str, sums: Totals) -> StageStats:
    queued = _percentiles(sums.queued)
    elapsed = _percentiles(sums.elapsed)
    return StageStats(stage, sums.runs, sums.count_in, sums.count_out, queued, elapsed, sums.events)


def _percentiles(histogram: Histogram) -> dict[str, float]:
    return {f"p{share}": percentile(histogram, share / 100) for share in (50, 95, 99)}
