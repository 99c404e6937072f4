"""Lets one worker serve every collection: each request meets a stage built for its own."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.envelope import Envelope, Request
from evitrail.errors import EvitrailError, Unavailable
from evitrail.topology import split_part
from evitrail_workers.stages.factory import build_stage, depends_on_collection
from evitrail_workers.stages.retrieval import RetrievalStage
from evitrail_workers.stages.stage import Stage
from evitrail_workers.store.bulk_loads import BulkLoads
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.store import Store

# Other collections' requests wait behind one that is loading, so it gets this long and no more.
_LOADING_SECONDS = 3.0
_WATCH_SECONDS = 1.0


def worker_stage(part: str, resources: Resources) -> Stage:
    stage = build_stage(part, resources)
    if not depends_on_collection(split_part(part)[0], resources.topology):
        return stage
    has_batches = type(stage).run_batch is not Stage.run_batch
    return (_InBatches if has_batches else PerCollection)(part, stage, resources)


class PerCollection(Stage):
    """The default collection's stage is ready with the worker. The others load on first use."""

    def __init__(self, part: str, default: Stage, resources: Resources) -> None:
        self.name = default.name
        self.reads = default.reads
        self.default = default
        self.resources = resources
        self._part = part
        self._watcher = threading.Thread(target=self._load_ahead, daemon=True, name="bulk loads")

    def warm(self, request: Request | None = None) -> None:
        self.default.warm(request)
        if isinstance(self.default, RetrievalStage) and not self._watcher.ident:
            self._watcher.start()

    def batch_limit(self) -> int | None:
        return self.default.batch_limit()

    def run(self, envelope: Envelope) -> Envelope:
        return self._stage_for(envelope.request).run(envelope)

    def _stage_for(self, request: Request) -> Stage:
        if request.collection == DEFAULT_COLLECTION:
            return self.default
        store = self.resources.collections.store_at(request.collection, request.accepted_at)
        return self._loading(store).stage(request)

    def _loading(self, store: Store) -> "_Loading":
        return self.resources.on(store).kept(self, partial(_Loading, self._part))

    def _load_ahead(self) -> None:
        collections = self.resources.collections
        bulk_loads = BulkLoads(collections)
        while True:
            time.sleep(_WATCH_SECONDS)
            # The first query loads what this couldn't, and reports any trouble.
            with suppress(EvitrailError):
                for name in collections.registry.names(bulk_loads.new()):
                    self._loading(collections.store(name)).start(None)


class _InBatches(PerCollection):
    def run_batch(self, envelopes: Sequence[Envelope]) -> list[Envelope]:
        places: dict[Stage, list[int]] = {}
        for at, envelope in enumerate(envelopes):
            places.setdefault(self._stage_for(envelope.request), []).append(at)
        outputs: dict[int, Envelope] = {}
        for stage, own in places.items():
            outputs.update(zip(own, stage.run_batch([envelopes[at] for at in own]), strict=True))
        return [outputs[at] for at in range(len(envelopes))]


class _Loading:
    """Builds and warms one collection's stage on a thread. A failure is tried again."""

    def __init__(self, part: str, resources: Resources) -> None:
        self._part = part
        self._resources = resources
        self._future: Future[Stage] | None = None
        self._patient_until: float | None = None

    def start(self, request: Request | None) -> "Future[Stage]":
        future = self._future
        if future is None or (future.done() and future.exception()):
            future = self._future = Future()
            self._patient_until = None
            threading.Thread(target=self._load, args=[future, request], daemon=True).start()
        return future

    def stage(self, request: Request) -> Stage:
        future = self.start(request)
        now = time.monotonic()
        until = self._patient_until = self._patient_until or now + _LOADING_SECONDS
        if not future.done() and not wait([future], max(0.0, until - now)).done:
            raise Unavailable("the collection is still being loaded; ask again")
        return future.result()

    def _load(self, future: "Future[Stage]", request: Request | None) -> None:
        try:
            stage = build_stage(self._part, self._resources)
            stage.warm(request)
            future.set_result(stage)
        except BaseException as error:
            future.set_exception(error)
