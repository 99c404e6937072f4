"""Small reads of the store that commands make, wherever they run."""

from typing import Any

from evitrail.overrides import unknown
from evitrail_workers.backend.base import Backend
from evitrail_workers.store.catalog import LOOKUPS
from evitrail_workers.store.reads import load_chunks
from evitrail_workers.store.records import Chunk


def look_up(backend: Backend, *, name: str, argument: list[str]) -> Any:
    """One question of a `Catalog`."""
    if name not in LOOKUPS:
        raise unknown("lookup", name[:100], list(LOOKUPS))
    return LOOKUPS[name](backend.store, argument)


def chunks(backend: Backend, *, id: str) -> list[Chunk]:
    store = backend.store
    return load_chunks(store, store.state().generation, [id])[id]
