"""Scores a labelled set and tunes on it, against the user's corpus or against the set's own."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evitrail.calls import Call
from evitrail.overrides import fingerprint, override
from evitrail.queries import Query
from evitrail.results import Result
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.embedded import Embedded
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.eval.ablation import ablate
from evitrail_workers.diagnosis.eval.advice import advise
from evitrail_workers.diagnosis.eval.cases import check_labels
from evitrail_workers.diagnosis.eval.evaluation import Evaluation
from evitrail_workers.diagnosis.eval.labels import Label, LabelledSet
from evitrail_workers.diagnosis.eval.report import LabelProblem, Report
from evitrail_workers.ingest.readers import SourceFile, read_file
from evitrail_workers.ingest.sync.loading import Load
from evitrail_workers.ingest.sync.report import Observer
from evitrail_workers.ingest.sync.source import parsed
from evitrail_workers.store.recipe import Recipe

if TYPE_CHECKING:
    from evitrail_workers.diagnosis.tune.tuner import Tuning


class Scored(Struct):
    report: Report
    # By query: its documents, best first, and the grades of the expected ones.
    rankings: dict[str, list[str]]
    qrels: dict[str, dict[str, int]]


class Labels(Struct):
    """A labelled set on its way to the store. Nothing there reads `name` as a path."""

    name: str
    labels: list[Label]
    errors: list[LabelProblem]

    def as_set(self) -> LabelledSet:
        return LabelledSet(Path(self.name), self.labels, self.errors)


class Experiment:
    """A labelled set, and the backend that its queries go to."""

    def __init__(
        self, labelled: LabelledSet, config: Config, observer: Observer, *, live: bool
    ) -> None:
        """Unless `live`, a set that brings a corpus is indexed in a data folder of its own."""
        corpus = None if live else labelled.corpus
        self.config = _indexed_aside(corpus, config, observer) if corpus else config
        self._corpus_name = "its own corpus" if corpus else "the live corpus"
        self._labelled = labelled
        self._observer = observer
        self._backend = backend_for(self.config)
        self._backend.require_store()

    def evaluate(
        self, fields: dict[str, Any], generation: int | None, concurrency: int, *, ablates: bool
    ) -> tuple[Scored, Report]:
        """`fields` go with each query. Workers serve one generation, so another runs in process."""
        if not self._backend.reaches_store:
            call = Call(
                "evaluate",
                Scored,
                labels=self._labels(),
                fields=fields,
                settings=self._backend.query_settings,
                generation=generation,
                concurrency=concurrency,
                ablates=ablates,
            )
            scored = self._backend.perform(call)
            scored.report.overrides = dict(self.config.overrides)
            return scored, scored.report
        backend = self._backend if generation is None else self._at_generation(generation)
        fields = fields | {"settings": backend.query_settings}
        store = self._backend.store
        cases, errors = check_labels(self._labelled, store, backend.topology, fields, generation)

        def send_all(queries: Iterable[Query]) -> Iterator[Result]:
            # One at a time, scoring a result never competes with a query and skews its latency.
            is_serial = concurrency <= 1
            results = (
                map(backend.send, queries) if is_serial else backend.send_all(queries, concurrency)
            )
            with self._observer.progress("queries", len(cases)) as advance:
                for result in results:
                    advance(1)
                    yield result

        with backend:
            evaluation = Evaluation(cases, backend.topology, send_all)
            report = evaluation.report(str(self._labelled.path))
            report.advice = advise(evaluation, report)
            if ablates and evaluation.qrels:
                report.ablation, abnormal = ablate(evaluation, backend.topology)
                report.abnormal += abnormal
        report.corpus = self._corpus_name if generation is None else f"generation {generation}"
        report.label_errors = errors
        report.overrides = dict(self.config.overrides)
        return Scored(report, evaluation.rankings, evaluation.qrels), report

    def tune(
        self,
        fields: dict[str, Any],
        trials: int,
        max_latency: float | None,
        on_label_errors: Callable[[list[LabelProblem]], None],
    ) -> "Tuning":
        """Runs in process, since it replays single stages."""
        from evitrail_workers.diagnosis.tune.replay import Replayer
        from evitrail_workers.diagnosis.tune.tuner import Tuner

        if not self._backend.reaches_store:
            return self._tune_elsewhere(fields, trials, max_latency, on_label_errors)
        config = self.config
        fields = fields | {"settings": config.query_settings}
        cases, errors = check_labels(self._labelled, self._backend.store, config.topology, fields)
        on_label_errors(errors)
        cases = [case for case in cases if case.has_answer]
        with (
            Embedded.of(config) as trail,
            self._observer.progress("queries, in two passes", 2 * len(cases)) as advance,
        ):
            parts = trail.pipeline
            replayer = Replayer(config.topology, parts.stages, parts.resources.reranker)
            return Tuner(replayer, cases, max_latency, lambda: advance(1)).tune(trials)

    def _tune_elsewhere(
        self,
        fields: dict[str, Any],
        trials: int,
        max_latency: float | None,
        on_label_errors: Callable[[list[LabelProblem]], None],
    ) -> "Tuning":
        from evitrail_workers.diagnosis.tune.tuner import Tuning

        settings = self._backend.stated_settings
        call = Call(
            "tune",
            tuple[Tuning, list[LabelProblem]],
            labels=self._labels(),
            fields=fields,
            settings=settings,
            trials=trials,
            max_latency=max_latency,
        )
        tuning, errors = self._backend.perform(call)
        on_label_errors(errors)
        # The proposal amends the deployment's profile, not that of a file on this host.
        self.config = replace(self.config, topology=override(self._backend.topology, settings))
        return tuning

    def _labels(self) -> Labels:
        return Labels(str(self._labelled.path), self._labelled.labels, self._labelled.errors)

    def _at_generation(self, generation: int) -> Embedded:
        from evitrail_workers.backend.reindexing import Generations

        with self._observer.progress("documents", None) as advance:
            Generations(self._backend).catch_up(generation, lambda done, _: advance(done))
        return Embedded.of(self.config, generation)


def _indexed_aside(corpus: Path, config: Config, observer: Observer) -> Config:
    """A data folder of its own for each corpus and recipe, so a second run embeds nothing."""
    with corpus.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    key = fingerprint(content, Recipe.of(config.topology).pinned(), version("evitrail"))
    name = re.sub(r"[^\w.-]", "_", corpus.resolve().parent.name, flags=re.ASCII)[:40]
    folder = config.home / "sets"
    home = next(folder.glob(f"*-{key}"), folder / f"{name}-{key}")
    aside = config.aside(home)
    aside = replace(aside, topology=override(aside.topology, {"corpus.require_acl": False}))
    if (home / "indexed").exists():
        return aside
    config.home.mkdir(parents=True, exist_ok=True, mode=0o700)
    observer.note(f"indexing {corpus} aside, in {home}")
    with Embedded.of(aside) as trail:
        load = Load(trail, trail.catalog, observer, trail.batch_characters)
        load.load(map(parsed, read_file(SourceFile(corpus, corpus.name, corpus.name, named=True))))
    observer.note(str(load.report))
    # Without the mark, the next run names the bad records again, and embeds nothing twice.
    if load.report.ok and home.exists():
        (home / "indexed").touch()
    return aside
