"""Replays logged requests, on the workers where they can run the change, or else in process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

from msgspec import structs

from evitrail.errors import InvalidInput
from evitrail.overrides import flatten, is_query_time, override, resolve, spelling
from evitrail.queries import Query
from evitrail.results import Result
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.embedded import Embedded
from evitrail_workers.backend.lookups import Conditions, Count
from evitrail_workers.backend.reindexing import Generations
from evitrail_workers.diagnosis.changes import BUDGET
from evitrail_workers.diagnosis.logged_questions import EMPTY_LOG, distinct
from evitrail_workers.diagnosis.replay.comparison import compare
from evitrail_workers.diagnosis.replay.report import ReplayReport
from evitrail_workers.diagnosis.wording import assignments
from evitrail_workers.ingest.sync.report import Observer


def replay(
    backend: Backend,
    *,
    settings: dict[str, Any] | None = None,
    profile: str | None = None,
    generation: int | None = None,
    limit: Count = 500,
    shown: Count = 5,
    observer: Observer | None = None,
    **conditions: Unpack[Conditions],
) -> ReplayReport:
    """Compares the newest `limit` requests that meet the conditions of `Backend.requests`."""
    observer = observer or Observer()
    changes = dict(flatten(settings or {}))
    own = {key: value for key, value in changes.items() if is_query_time(key)}
    fixed = {key: value for key, value in changes.items() if key not in own}
    resolve(override(backend.topology, fixed), profile or "default", own)
    questions = distinct(backend.requests(**conditions), limit)
    if not questions:
        raise InvalidInput(EMPTY_LOG)
    if generation is not None:
        with observer.progress("documents", None) as advance:
            Generations(backend).catch_up(generation, lambda done, _: advance(done))
    with (
        _sides(backend, fixed, generation) as (before, after),
        observer.progress("questions", len(questions)) as advance,
    ):

        def ask_changed(query: Query) -> Result:
            return after.send(_changed(query, own, profile))

        report = compare(questions, before.send, ask_changed, shown, advance)
    named = {"profile": profile, "generation": generation}
    report.change = [f"{name} {value}" for name, value in named.items() if value is not None]
    report.change += assignments(changes)
    return report


@contextmanager
def _sides(
    backend: Backend, fixed: dict[str, Any], generation: int | None
) -> Iterator[tuple[Backend, Backend]]:
    """Both run in the same place, so that their times can be compared."""
    if not fixed and generation is None:
        backend.open()
        yield backend, backend
        return
    # The store's recipe is followed, whatever a file states: the two generations may differ in it.
    config = replace(
        backend.config,
        topology=backend.topology,
        overrides=backend.query_settings,
        stated=frozenset(),
    )
    changed = replace(
        config, topology=override(config.topology, fixed), stated=frozenset(map(spelling, fixed))
    )
    with Embedded.of(config) as before, Embedded.of(changed, generation) as after:
        yield before, after


def _changed(query: Query, settings: dict[str, Any], profile: str | None) -> Query:
    """The change outranks what the request stated for itself."""
    is_budget_set = BUDGET in map(spelling, settings)
    kept = {key: value for key, value in flatten(query.settings) if key not in settings}
    return structs.replace(
        query,
        profile=profile or query.profile,
        settings=kept | settings,
        budget_tokens=None if is_budget_set else query.budget_tokens,
    )
