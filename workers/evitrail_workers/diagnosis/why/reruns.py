"""Runs one query again under other settings, unseen by the statistics and the request log."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec import structs

from evitrail.errors import InvalidInput, Unavailable
from evitrail.explanations import Recall
from evitrail.overrides import override
from evitrail.queries import DEFAULT_DEADLINE_MS, Query, StopAfter
from evitrail.results import Result
from evitrail.topology import Topology
from evitrail_workers.diagnosis.changes import (
    BUDGET,
    ORIGINAL_WORDS,
    PATIENT_MS,
    Changes,
    retriever_changes,
    settings_of,
)
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import Trace
from evitrail_workers.diagnosis.verdicts import judge
from evitrail_workers.diagnosis.wording import as_text

Ask = Callable[[Query], Result]

_DEEP_SEARCH = 1_000


class Reruns:
    """One query and its target. Each set of changes is run once, when it is first asked about."""

    def __init__(self, ask: Ask, topology: Topology, query: Query, target: Target) -> None:
        self._ask = ask
        self.topology = topology
        self.query = query
        self.target = target
        self.settings = settings_of(topology, query)
        self._results: dict[str, Result] = {}
        self._deadline_ms = max(query.deadline_ms, PATIENT_MS)

    def result(self, changes: Changes, until: StopAfter | None = None) -> Result:
        key = as_text([changes, until])
        if key not in self._results:
            self._results[key] = _answered(self._ask(self._changed(changes, until)))
            if self._results[key].degraded:
                # A worker is missing, and waiting that long for it again would gain nothing.
                self._deadline_ms = max(self.query.deadline_ms, DEFAULT_DEADLINE_MS)
        return self._results[key]

    def trace(self, changes: Changes, until: StopAfter | None = None) -> Trace:
        result = self.result(changes, until)
        return Trace(result.trace, result.evidence)

    def loss(self, changes: Changes, until: StopAfter | None = None) -> Loss:
        settings = override(self.settings, changes)
        return judge(self.target, self.query, self.trace(changes, until), settings)

    def brings_in(self, changes: Changes) -> bool:
        """A run that lost a stage which the first run had proves nothing."""
        lost_stages = set(self.result(changes).degraded) - set(self.result({}).degraded)
        return self.loss(changes).arrived and not lost_stages

    def varied(self, **fields: Any) -> "Reruns":
        return Reruns(self._ask, self.topology, structs.replace(self.query, **fields), self.target)

    def recall(self, changes: Changes) -> list[Recall]:
        """Its rank in every retriever, even one that is off, searched deep and unrestricted."""
        settings = override(self.settings, changes)
        recalls = []
        deep = changes | {"fusion.second_hop": False}
        for name in self.topology.retriever_names:
            now = settings.retriever(name)
            recalls.append(Recall(name, max(_DEEP_SEARCH, now.depth), None, None, now.enabled))
            deep |= retriever_changes(name, enabled=True, depth=recalls[-1].depth, documents=0)
        trace = original = self.trace(deep, "fusion")
        if trace.note("understanding", "variants"):
            original = self.trace(deep | ORIGINAL_WORDS, "fusion")
        holders = self.target.holders()
        for found in recalls:
            found.rank = trace.rank(found.retriever, holders)
            found.original_rank = original.rank(found.retriever, holders)
        return [found for found in recalls if not trace.note(found.retriever, "passed_over")]

    def best_recalled(self) -> list[Recall]:
        """The retrievers whose deep search finds it, by its rank there."""
        return sorted((each for each in self.recall({}) if each.rank), key=attrgetter("rank"))

    def _changed(self, changes: Changes, until: StopAfter | None) -> Query:
        return structs.replace(
            self.query,
            id=None,
            reply_to=None,
            traceparent=None,
            expect=[],
            explain=True,
            record=False,
            until=until,
            deadline_ms=self._deadline_ms,
            budget_tokens=None if BUDGET in changes else self.query.budget_tokens,
            settings=self.query.settings | changes,
        )


def _answered(result: Result) -> Result:
    if result.status == "rejected" and result.retry_after_ms is None:
        raise InvalidInput(f"the query was rejected: {result.error}")
    if result.status in ("rejected", "failed"):
        raise Unavailable(f"the query failed: {result.error}")
    return result
