"""`eval` and `tune`, for a caller who has the labels and not the store."""

from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta

from evitrail.errors import InvalidInput
from evitrail.overrides import is_query_time, override, spelling
from evitrail.queries import parse_query
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.evaluation import Experiment, Labels, Scored
from evitrail_workers.diagnosis.eval.report import LabelProblem
from evitrail_workers.diagnosis.tune.tuner import Tuning
from evitrail_workers.ingest.sync.report import Observer


def evaluate(
    backend: Backend,
    *,
    labels: Labels,
    fields: dict[str, Any],
    settings: dict[str, Any],
    generation: int | None = None,
    concurrency: Annotated[int, Meta(le=1_000)] = 1,
    ablates: bool = False,
) -> Scored:
    if fixed := [key for key in settings if not is_query_time(key)]:
        raise InvalidInput(f"{', '.join(fixed)} can't be set for a query")
    experiment = _experiment(backend, labels, fields, settings)
    return experiment.evaluate(fields, generation, concurrency, ablates=ablates)[0]


def tune(
    backend: Backend,
    *,
    labels: Labels,
    fields: dict[str, Any],
    settings: dict[str, Any],
    trials: Annotated[int, Meta(ge=3)],
    max_latency: float | None = None,
) -> tuple[Tuning, list[LabelProblem]]:
    errors: list[LabelProblem] = []
    experiment = _experiment(backend, labels, fields, settings)
    return experiment.tune(fields, trials, max_latency, errors.extend), errors


def _experiment(
    backend: Backend, labels: Labels, fields: dict[str, Any], settings: dict[str, Any]
) -> Experiment:
    parse_query({"text": "any"} | fields)
    config = backend.config
    topology = override(config.topology, settings)
    stated = config.stated | set(map(spelling, settings))
    config = replace(
        config, topology=topology, overrides=config.overrides | settings, stated=stated
    )
    return Experiment(labels.as_set(), config, Observer(), live=True)
