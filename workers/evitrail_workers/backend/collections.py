"""Lists, makes and drops collections."""

import logging
import shutil
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

import sqlalchemy as sql

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.collections import CollectionInfo, CollectionList
from evitrail.errors import EvitrailError, InvalidInput, NotFound, Unavailable
from evitrail.topology import Topology
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.config.labels_path import labels_path
from evitrail_workers.database import StoreDamaged, StoreReplaced
from evitrail_workers.database.sections import remove_section
from evitrail_workers.store.collection_registry import Listed
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.published import remove_published
from evitrail_workers.store.request_log import open_log

log = logging.getLogger(__name__)


def collections(backend: Backend) -> CollectionList:
    """The default one, and then the others by name."""
    backend.require_store()
    default = CollectionInfo(DEFAULT_COLLECTION, backend.stores.default.id)
    return CollectionList([default, *map(_info, backend.stores.registry.all())])


def add_collection(backend: Backend, *, name: str) -> CollectionInfo:
    """Makes it, empty, unless it is there."""
    stores = backend.stores
    if check_collection(name) == DEFAULT_COLLECTION:
        return CollectionInfo(name, stores.default.id)
    stores.add(name)
    return _existing(stores, name)


def drop_collection(backend: Backend, *, name: str) -> CollectionInfo:
    """Once this returns, nothing of it is shown anywhere. An erasure removes the last traces."""
    if check_collection(name) == DEFAULT_COLLECTION:
        raise InvalidInput("the default collection can't be dropped; delete its documents instead")
    backend.require_store()
    stores = backend.stores
    dropped = _existing(stores, name)
    _tell_own_retrievers(backend.config.in_collection(name))
    now, topology = _clock_and_topology(backend)
    if id := stores.drop(name, now):
        try:
            remove_dropped(replace(backend.config, topology=topology), stores, id)
        except (EvitrailError, OSError) as error:
            log.warning("%r is dropped, and the next erasure removes its data: %s", name, error)
    return dropped


def remove_dropped(config: Config, stores: Collections, id: str) -> None:
    """Removes a dropped collection's tables, snapshots, labels and requests. Can be repeated."""
    remove_section(stores.default.database, id)
    shutil.rmtree(config.home / "snapshots" / id, ignore_errors=True)
    with closing(open_log(config, stores)) as request_log:
        request_log.remove_collection(id)
    labels_path(config, id).unlink(missing_ok=True)
    remove_published(config.topology.corpus.snapshot_url, id)


def _existing(stores: Collections, name: str) -> CollectionInfo:
    """Names no other collection, since the caller may be bound to this one."""
    if (listed := stores.registry.describe(name)) is None:
        raise NotFound(f"there is no collection {name!r}")
    return _info(listed)


def _info(listed: Listed) -> CollectionInfo:
    created = datetime.fromtimestamp(listed.created_at / 1000, UTC)
    return CollectionInfo(listed.name, listed.id or "", created.isoformat(timespec="seconds"))


def _clock_and_topology(backend: Backend) -> tuple[float, Topology]:
    """The workers', if there are any: their clock stamps the events that may still be waiting."""
    own = backend.config.topology
    with suppress(Unavailable), backend.monitor() as monitor:
        topology = monitor.topology(monitor.workers())
        return monitor.now(), topology or own
    return time.time() * 1000, own


def _tell_own_retrievers(config: Config) -> None:
    """A user's retriever that keeps an index learns of a drop as the deletion of each document."""
    if not any(pool.ingest for pool in config.topology.custom_retrievers.values()):
        return
    from evitrail_workers.retrievers.registry import ingest_hooks
    from evitrail_workers.stages.factory import open_resources
    from evitrail_workers.store.tables import documents

    # A collection whose data is lost or damaged can still be dropped.
    with suppress(StoreReplaced, StoreDamaged), closing(open_resources(config)) as resources:
        store = resources.store
        ids = store.database.fetch(sql.select(documents.c.id).where(~documents.c.deleted))
        for hook in ingest_hooks(resources):
            hook(store.state().generation, [(id, []) for (id,) in ids])
