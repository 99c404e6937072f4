"""Erases deleted and replaced text now, rather than when the schedule next does."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from evitrail.errors import Unavailable
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.erasure import Erasure, ErasureReport
from evitrail_workers.store.collections import Collections
from evitrail_workers.traces.askers import Askers


class Compaction(NamedTuple):
    erased: ErasureReport
    was_never_used: bool


def compact(
    backend: Backend, principals: Sequence[str], collection: str | None = None
) -> Compaction:
    """Covers every collection; `collection` only narrows where the principals are erased.

    With Redis out of reach, the other files are still erased.
    """
    config = backend.config
    has_redis = False
    with suppress(Unavailable), backend.monitor():
        has_redis = True
    if has_redis:
        backend.stores  # noqa: B018 - refuses a store that is not the workers'
    with closing(Collections(config.store_url)) as stores:
        erased = Erasure(config, stores, Askers(principals, collection)).run(always_rewrite=True)
        was_used = stores.default.state().revision or stores.registry.was_ever_used()
        return Compaction(erased, not was_used)
