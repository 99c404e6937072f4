"""What an operator does to a store as a whole: its feedback, its generations and its erasure."""

from collections import Counter
from dataclasses import replace
from typing import Any

from msgspec import Struct

from evitrail.feedback import Feedback
from evitrail_workers.backend import compaction
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.compaction import Compaction
from evitrail_workers.backend.embedded import Embedded
from evitrail_workers.backend.reindexing import Generations, OnProgress
from evitrail_workers.config.config import Config
from evitrail_workers.store.feedback import list_marks, remove_source
from evitrail_workers.store.recipe import Recipe


class FeedbackSource(Struct):
    source: str
    events: int
    trusted: bool


class Recipes(Struct):
    serving: int
    by_generation: dict[int, Recipe]


class Compacted(Struct):
    compaction: Compaction
    # None unless the store is SQLite.
    store_file: str | None


def list_feedback(backend: Backend, *, source: str | None = None) -> list[Feedback]:
    return [mark.event() for mark in list_marks(backend.store, source)]


def feedback_sources(backend: Backend) -> list[FeedbackSource]:
    """The largest first."""
    marks = Counter((mark.source, mark.trusted) for mark in list_marks(backend.store))
    return [FeedbackSource(source, n, trusted) for (source, trusted), n in marks.most_common()]


def remove_feedback(backend: Backend, *, source: str) -> int:
    return remove_source(backend.store, source)


def recipes(backend: Backend) -> Recipes:
    generations = Generations(backend)
    return Recipes(generations.serving, generations.recipes())


def drop_generation(backend: Backend, *, generation: int) -> None:
    Generations(backend).drop(generation)


def reindex(
    backend: Backend,
    *,
    settings: dict[str, Any] | None = None,
    generation: int | None = None,
    rollback: bool = False,
    fresh: bool = False,
    promote: bool = True,
    on_progress: OnProgress = lambda done, total: None,
) -> int:
    """See `Generations.build`. A caller elsewhere states its `settings`."""
    if settings is not None:
        backend = Embedded.of(reloaded(backend.config, settings))
    return Generations(backend).build(
        generation, on_progress, rollback=rollback, fresh=fresh, promote=promote
    )


def compact(backend: Backend, *, principals: list[str], collection: str | None = None) -> Compacted:
    file = backend.config.store_file
    done = compaction.compact(backend, principals, collection)
    return Compacted(done, str(file.resolve()) if file else None)


def reloaded(config: Config, settings: dict[str, Any]) -> Config:
    """What a command on this host would run with, given these settings by `--set`."""
    loaded = Config.load(
        config.file, config.overrides | settings, home=config.home, store_url=config.store_url
    )
    return replace(loaded, redis_url=config.redis_url, collection=config.collection)
