"""The backend whose pipeline runs as workers on Redis streams."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import InvalidInput, Unavailable
from evitrail.overrides import differences, is_query_time, resolve, spelling
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.streams import Beat
from evitrail.topology import Topology
from evitrail_workers.backend import redis_of
from evitrail_workers.backend.base import Backend, Health, TraceListener
from evitrail_workers.backend.remote import ClientType, Remote
from evitrail_workers.config.config import Config
from evitrail_workers.streams.monitor import LOCAL_SETTINGS, Monitor, Status, monitoring
from evitrail_workers.streams.up_state import UpState

if TYPE_CHECKING:
    from evitrail_workers.store.collections import Collections
    from evitrail_workers.traces.log import TraceLog

log = logging.getLogger(__name__)

_WORKERS_APPEAR_SECONDS = 10
_NOT_THEIRS = "this needs the workers' store; set EVITRAIL_STORE_URL or EVITRAIL_HOME as they do"


def connect(
    url: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    home: str | Path | None = None,
    topology: str | Path | None = None,
    store_url: str | None = None,
    collection: str = DEFAULT_COLLECTION,
) -> Backend:
    """`Embedded`'s methods for running workers. It returns once they are ready.

    `url` defaults to EVITRAIL_REDIS_URL, or else to the Redis of the data folder's `evitrail up`.
    """
    config = Config.load(topology, settings, home=home, store_url=store_url, collection=collection)
    config = replace(config, redis_url=url or config.redis_url)
    url, name = redis_of(config)
    if url is None:
        raise Unavailable("nothing is running: start `evitrail up`, or give a Redis URL")
    backend = OnStreams(config, url, name)
    backend.open()
    return backend


def answering_calls(config: Config, url: str) -> Callable[[bytes, str], bytes]:
    """How an ingest worker answers the calls stream. Its own queries and writes go by streams."""
    from evitrail_workers.backend import answering

    backend = OnStreams(replace(config, redis_url=url), url, config.topology.name)
    backend.topology = config.topology
    backend.query_settings = {}
    return partial(answering.reply_to, backend)


class OnStreams(Remote):
    mode = "on streams"

    def __init__(self, config: Config, url: str, name: str) -> None:
        super().__init__(config)
        self._url = url
        self._name = name

    def _connect(self, kind: type[ClientType], settings: dict[str, Any]) -> ClientType:
        return kind(self._url, collection=self.collection_name, name=self._name, settings=settings)

    @contextmanager
    def monitor(self) -> Iterator[Monitor]:
        with monitoring(self._url, self._name) as monitor:
            yield monitor

    def status(self) -> Status:
        with self.monitor() as monitor:
            return monitor.status(self.topology)

    def health(self) -> Health:
        from evitrail_workers.pipeline.routing import is_optional, is_retriever

        status = self.status()
        others = ("ingest", "collector", *SUPPLEMENTARY)
        searching = [pool for pool in status.pools if pool.name not in others]
        has_essentials = all(pool.ready for pool in searching if not is_optional(pool.name))
        has_retriever = any(pool.ready for pool in searching if is_retriever(pool.name))
        if not (has_essentials and has_retriever):
            return "unavailable"
        return "ok" if status.healthy else "degraded"

    @asynccontextmanager
    async def listening(self, listener: TraceListener) -> AsyncIterator[None]:
        started = threading.Event()
        done = threading.Event()

        def pass_on() -> None:
            for entries in self.follow(None, log.debug):
                started.set()
                listener(entries)
                if done.wait(0.05):
                    return

        threading.Thread(target=pass_on, daemon=True).start()
        try:
            while not started.is_set():
                await asyncio.sleep(0.005)
            yield
        finally:
            done.set()

    def _current_log(self, *, wait: bool) -> "TraceLog":
        trace_log = self._trace_log
        if wait and any(beat.part == "collector" for beat in self._workers()):
            with self.monitor() as monitor:
                monitor.wait_for_collector(trace_log)
        return trace_log

    @property
    def _location(self) -> str:
        is_local = UpState(self.config.home).running()
        return super()._location if is_local else f"the deployment {self._name!r}"

    @property
    def reaches_store(self) -> bool:
        """Workers that have yet to open their store don't make this host create one."""
        if self.config.lacks_store:
            return False
        try:
            self.stores  # noqa: B018
        except Unavailable:
            return not self._reaches_redis()
        return True

    def _reaches_redis(self) -> bool:
        """Without it no worker can be asked, and `compact` still erases this host's files."""
        with suppress(Unavailable):
            self._workers()
            return True
        return False

    def _open_store(self) -> "Collections":
        theirs = {beat.store for beat in self._workers() if beat.store}
        if theirs and self.config.lacks_store:
            raise Unavailable(_NOT_THEIRS)
        stores = super()._open_store()
        id = stores.default.id
        if theirs and id not in theirs:
            stores.close()
            raise Unavailable(_NOT_THEIRS)
        return stores

    def _workers(self) -> list[Beat]:
        with self.monitor() as monitor:
            return monitor.workers()

    @cached_property
    def topology(self) -> Topology:  # type: ignore[override]
        """The workers'. It waits for those that are loading, as a query would miss its deadline."""
        if self._owner:
            return self._owner.topology
        give_up_at = time.monotonic() + _WORKERS_APPEAR_SECONDS
        has_told = False
        with self.monitor() as monitor:
            while True:
                workers = monitor.workers()
                ready = {beat.part for beat in workers if beat.ready}
                loading = {beat.part for beat in workers} - ready
                if workers and not loading:
                    return monitor.topology(workers) or self.config.topology
                if not workers and time.monotonic() > give_up_at:
                    raise Unavailable(
                        f"no worker of {self._name!r} is running on this Redis; start `evitrail up`"
                    )
                if loading and not has_told:
                    log.info("waiting for %s to start", ", ".join(sorted(loading)))
                    has_told = True
                time.sleep(0.05)

    @cached_property
    def query_settings(self) -> dict[str, Any]:  # type: ignore[override]
        """Query-time overrides travel with each request. Any other must be the workers'."""
        if self._owner:
            return self._owner.query_settings
        config = self.config
        different = {
            key: value
            for key, value in differences(config.topology, self.topology).items()
            if key in config.stated
            and not key.endswith(LOCAL_SETTINGS)
            and not key.startswith("http.")
        }
        asked_for = config.stated if config.names_file else set(map(spelling, config.overrides))
        wanted = {key: value for key, value in different.items() if key in asked_for}
        if fixed := [key for key in wanted if not is_query_time(key)]:
            self._refuse_unless_stored(fixed)
        if ignored := ", ".join(sorted(different.keys() - wanted)):
            log.warning("the workers don't run with %s's %s", config.file, ignored)
        settings = {key: wanted[key] for key in wanted if key not in fixed} | config.query_settings
        resolve(self.topology, "default", settings)
        return settings

    def _refuse_unless_stored(self, keys: list[str]) -> None:
        """Workers follow the store's recipe, so what agrees with the store is theirs too."""
        from evitrail_workers.backend.upkeep import Recipes
        from evitrail_workers.store.recipe import Recipe

        ours = Recipe.of(self.config.topology).settings()
        stored = self.perform(Call("recipes", Recipes)) if ours.keys() >= set(keys) else None
        theirs = (
            stored.by_generation[stored.serving].settings() if stored and stored.serving else {}
        )
        if not theirs or any(theirs[key] != ours[key] for key in keys):
            remedy = "run `evitrail reindex`" if theirs else "restart them"
            raise InvalidInput(
                f"{', '.join(keys)} differs from what the workers run with; {remedy} to change it"
            )
