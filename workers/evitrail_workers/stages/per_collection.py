"""Lets one worker serve every collection: each request meets a stage built for its own."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.envelope import Envelope, Request
from evitrail.errors import Unavailable
from evitrail.topology import split_part
from evitrail_workers.stages.factory import build_stage, depends_on_collection
from evitrail_workers.stages.stage import Stage
from evitrail_workers.store.resources import Resources

# Other collections' requests wait behind one that is loading, so it gets this long and no more.
_LOADING_SECONDS = 3.0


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

    def warm(self, request: Request | None = None) -> None:
        self.default.warm(request)

    def batch_limit(self) -> int | None:
        return self.default.batch_limit()

    def run(self, envelope: Envelope) -> Envelope:
        return self._stage_for(envelope.request).run(envelope)

    def _stage_for(self, request: Request) -> Stage:
        if request.collection == DEFAULT_COLLECTION:
            return self.default
        store = self.resources.collections.store_at(request.collection, request.accepted_at)
        return self.resources.on(store).kept(self, partial(_Loading, self._part)).stage(request)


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
        self._patient_until = 0.0

    def stage(self, request: Request) -> Stage:
        future = self._future or self._start(request)
        try:
            if future.exception(max(0.0, self._patient_until - time.monotonic())):
                self._future = None
        except TimeoutError:
            raise Unavailable("the collection is still being loaded; ask again") from None
        return future.result()

    def _start(self, request: Request) -> "Future[Stage]":
        future = self._future = Future()
        self._patient_until = time.monotonic() + _LOADING_SECONDS
        threading.Thread(target=self._load, args=[future, request], daemon=True).start()
        return future

    def _load(self, future: "Future[Stage]", request: Request) -> None:
        try:
            stage = build_stage(self._part, self._resources)
            stage.warm(request)
            future.set_result(stage)
        except BaseException as error:
            future.set_exception(error)
