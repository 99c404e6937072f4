"""Sends labelled queries through the pipeline, and scores every stage from their traces."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from msgspec import structs

from evitrail.explanations import Verdict
from evitrail.queries import Query
from evitrail.results import Reason, Result
from evitrail.retrievers import BUILT_IN
from evitrail.settings import Settings
from evitrail.topology import Topology
from evitrail_workers.diagnosis.changes import BUDGET, Changes, settings_of
from evitrail_workers.diagnosis.eval import measures, statistics
from evitrail_workers.diagnosis.eval.cases import Case
from evitrail_workers.diagnosis.eval.report import (
    Abstention,
    Expected,
    LabelProblem,
    QueryScores,
    Report,
    Scores,
    StageScores,
)
from evitrail_workers.diagnosis.trace import Trace
from evitrail_workers.diagnosis.verdicts import judge, ranks
from evitrail_workers.diagnosis.wording import as_text, listed

SendAll = Callable[[Iterable[Query]], Iterable[Result]]

_WITH_A_WINDOW = (None, "selection", "assembly")


class Evaluation:
    """One pass over the cases. It keeps rankings and scores, and lets each result go."""

    def __init__(self, cases: Sequence[Case], topology: Topology, send_all: SendAll) -> None:
        self.cases = cases
        self._topology = topology
        self._send_all = send_all
        self.qrels = {case.id: case.grades for case in cases if case.has_answer}
        # For each query, the documents that enter selection, or leave the stage it stops after.
        self.rankings: dict[str, list[str]] = {}
        self._passed: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self._milliseconds: dict[str, list[float]] = defaultdict(list)
        self._totals: list[float] = []
        self._losses = Counter[Verdict]()
        self._runs = Counter[str]()
        self._skips = Counter[str]()
        self._resolved: dict[str, Settings] = {}
        self._queries: list[QueryScores] = []
        self._reasons: dict[str, Reason | None] = {}
        self._abnormal: list[LabelProblem] = []
        self._revisions: set[int] = set()
        self._settings_hashes: set[str] = set()
        for case, result in zip(cases, send_all(case.query for case in cases), strict=True):
            self._add(case, result)

    def again(self, changes: Changes) -> "Evaluation":
        cases = []
        for case in self.cases:
            query = structs.replace(
                case.query,
                settings=case.query.settings | changes,
                budget_tokens=None if BUDGET in changes else case.query.budget_tokens,
                record=False,
            )
            cases.append(replace(case, query=query))
        return Evaluation(cases, self._topology, self._send_all)

    @property
    def settings(self) -> Settings:
        """Those of the first query: labels seldom bring their own."""
        return self._settings(self.cases[0].query)

    def report(self, labels: str = "") -> Report:
        rows = [query.metrics for query in self._queries]
        stages = [name for name in self._topology.stage_names if name in self._runs]
        has_window = self.cases[0].query.until in _WITH_A_WINDOW
        budgets = {case.query.budget_tokens for case in self.cases}
        return Report(
            metrics=statistics.means(rows),
            intervals={
                name: statistics.interval(values)
                for name, values in statistics.columns(rows).items()
            },
            queries=len(self.cases),
            labels=labels,
            profile=listed(sorted({case.query.profile for case in self.cases})),
            until=self.cases[0].query.until,
            budget_tokens=budgets.pop() if len(budgets) == 1 else None,
            revision=max(self._revisions, default=None),
            settings=min(self._settings_hashes) if len(self._settings_hashes) == 1 else None,
            latency_ms=statistics.percentiles(self._totals),
            tokens=self._tokens() if has_window else {},
            abstention=self._abstention() if has_window else None,
            stages=list(map(self._stage, stages)),
            losses=dict(self._losses.most_common()),
            abnormal=self._abnormal,
            per_query=self._queries,
        )

    def _tokens(self) -> Scores:
        total = sum(query.tokens for query in self._queries)
        return {"mean": round(total / len(self._queries), 1), "total": total}

    def _abstention(self) -> Abstention:
        return Abstention(
            with_answer=len(self.qrels),
            wrongly_refused=[id for id in self.qrels if self._reasons[id] == "no_support"],
            without_answer=len(self.cases) - len(self.qrels),
            wrongly_answered=[
                query.id for query in self._queries if query.id not in self.qrels and query.tokens
            ],
        )

    def _add(self, case: Case, result: Result) -> None:
        if result.status != "ok":
            cause = result.error or f"it did without {listed(result.degraded)}"
            self._abnormal.append(LabelProblem(case.id, f"{result.status}: {cause}"))
        trace = Trace([])
        expected = []
        if result.status in ("ok", "degraded"):
            trace = Trace(result.trace, result.evidence)
            expected = [self._expected(case, id, trace) for id in case.expected]
            self._add_stages(case, result, trace)
        self._reasons[case.id] = result.reason
        metrics = self._scores(case, trace) if case.has_answer else {}
        tokens = result.tokens or sum(item.tokens for item in result.evidence)
        self._queries.append(
            QueryScores(
                case.id, case.query.text, result.status, metrics, expected, result.support, tokens
            )
        )

    def _scores(self, case: Case, trace: Trace) -> Scores:
        until = case.query.until
        last = trace.passed(until) if until in BUILT_IN else trace.entering_selection
        ranking = self.rankings[case.id] = measures.documents(last)
        metrics = {name: measures.score(name, ranking, case.grades) for name in measures.RANKING}
        return metrics | (case.window_scores(trace) if until in _WITH_A_WINDOW else {})

    def _add_stages(self, case: Case, result: Result, trace: Trace) -> None:
        self._settings_hashes.add(str(result.settings))
        if result.revision is not None:
            self._revisions.add(result.revision)
        for stage in trace.rankings:
            self._passed[stage][case.id] = measures.documents(trace.passed(stage))
        # Shards work side by side, and hops one after the other.
        slowest: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for span in result.trace:
            slowest[span.stage][span.hop] = max(slowest[span.stage][span.hop], span.elapsed_ms)
        for stage, hops in slowest.items():
            self._runs[stage] += 1
            self._skips[stage] += bool(trace.note(stage, "skipped"))
            # A run that did no work would pass for a fast one.
            if not (trace.note(stage, "skipped") or trace.note(stage, "passed_over")):
                self._milliseconds[stage].append(sum(hops))
        if timed := [span for span in result.trace if span.started_at]:
            ended = max(span.started_at + span.elapsed_ms for span in timed)
            self._totals.append(ended - timed[0].started_at + timed[0].queued_ms)

    def _expected(self, case: Case, doc_id: str, trace: Trace) -> Expected:
        """A document with several labelled passages gets the verdict of the first that was lost."""
        settings = self._settings(case.query)
        judged = [
            (judge(each, case.query, trace, settings), each) for each in case.passages(doc_id)
        ]
        loss, target = min(judged, key=lambda pair: pair[0].arrived)
        self._losses[loss.verdict] += 1
        return Expected(doc_id, loss.verdict, ranks(target, trace), loss.stage)

    def _stage(self, name: str) -> StageScores:
        ranked = self._passed.get(name)
        scores = measures.ranking_scores(self.qrels, ranked, measures.STAGE) if ranked else {}
        return StageScores(
            name,
            statistics.means(scores.values()),
            statistics.percentiles(self._milliseconds[name]),
            self._skips[name] / self._runs[name],
        )

    def _settings(self, query: Query) -> Settings:
        key = as_text([query.profile, query.settings, query.budget_tokens])
        if key not in self._resolved:
            self._resolved[key] = settings_of(self._topology, query)
        return self._resolved[key]
