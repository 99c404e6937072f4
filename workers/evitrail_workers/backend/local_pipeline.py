"""The whole pipeline in this process: the stages, ingest, and the log of its requests."""

import copy
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from evitrail.base_client import DocumentEvent, Upload
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Receipt
from evitrail.errors import Unavailable
from evitrail.queries import Query
from evitrail.results import Result
from evitrail_workers.config.config import Config
from evitrail_workers.database import StoreReplaced, pages
from evitrail_workers.ingest.ingestor import Ingestor
from evitrail_workers.pipeline.admission import Admission, has_work
from evitrail_workers.pipeline.feedback_writer import FeedbackWriter
from evitrail_workers.pipeline.local_loop import PartThreads, QueryRunner
from evitrail_workers.pipeline.outcome import refusal
from evitrail_workers.pipeline.running import Ending
from evitrail_workers.retrievers.registry import ingest_hooks, settle
from evitrail_workers.stages.factory import build_stage, check_recipe, open_resources
from evitrail_workers.stages.stage import Stage
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.erasure_schedule import ErasureSchedule
from evitrail_workers.store.request_log import open_log, open_telemetry
from evitrail_workers.store.resources import Resources
from evitrail_workers.traces.recorder import Recorder

# Each batch is committed, so an interrupted ingest loses at most one.
COMMIT_DOCUMENTS = 128
# How long closing waits for an erasure that is under way.
_ERASURE_SECONDS = 30
# Fewer new chunks than this are indexed in a moment by whoever asks next.
_WORTH_A_SNAPSHOT = 200


class LocalPipeline:
    """Works on the config's collection. Its stages are built on first use, and go when idle."""

    def __init__(
        self, config: Config, collections: Collections, generation: int | None = None
    ) -> None:
        """`generation` is searched in place of the one that serves."""
        self._collection = config.collection
        default = config.in_collection(DEFAULT_COLLECTION)
        self._resources = open_resources(default, generation, collections)
        check_recipe(config, self.resources)
        # Settings that can't be followed are refused now, not at the first query.
        self.stages  # noqa: B018
        self.resources.kept(Ingestor, _ingestor)
        self._open_log = cache(partial(open_log, config, collections))
        self.recorder = Recorder(self._open_log)
        self._exporter = open_telemetry(collections)
        if self._exporter:
            self.recorder.listeners.append(self._exporter.export)
        self._admission = Admission(config.topology)
        self._threads = PartThreads()
        # For each collection that was written to, how many chunks were embedded.
        self._written: Counter[str] = Counter()
        self._erasures = ErasureSchedule(config, collections.default)
        self._erasures.start()

    def of(self, collection: str) -> "LocalPipeline":
        """The same pipeline, working on another collection. It closes with this one."""
        view = copy.copy(self)
        view._collection = collection
        return view

    @property
    def resources(self) -> Resources:
        return self._resources.of(self._collection)

    @property
    def stages(self) -> dict[str, Stage]:
        return self.resources.kept(Stage, _stages)

    @property
    def feedback_writer(self) -> FeedbackWriter:
        return self.resources.kept(FeedbackWriter, FeedbackWriter)

    def ask(self, query: Query) -> Result:
        try:
            runner = self.resources.kept(QueryRunner, self._runner)
        except Unavailable as error:
            return refusal(query.id or uuid.uuid4().hex, Ending("failed", str(error)))
        return runner.ask(query, self._collection)

    def ingest(
        self,
        documents: Iterable[DocumentEvent],
        *,
        ingestor: Callable[[], Ingestor] | None = None,
        **options: Any,
    ) -> list[Receipt]:
        """An upload keeps to one `ingestor`, so that its rest doesn't undo a drop meanwhile."""
        ingestor = ingestor or cache(self.ingestor)
        upload = Upload(documents, **options)
        for batch in upload.batches():
            for page in pages(batch, COMMIT_DOCUMENTS):
                for receipt in ingestor().store_now(page):
                    self._written[self._collection] += receipt.embedded
                    upload.stored.append(receipt)
                    upload.on_receipt(receipt)
        return upload.receipts()

    def ingestor(self) -> Ingestor:
        """Makes the collection, if it is not there."""
        return self._resources.of(self._collection, create=True).kept(Ingestor, _ingestor)

    def write_snapshots(self) -> None:
        """Lets the next process start quickly."""
        while self._written:
            name, chunks = self._written.popitem()
            if name == self._collection or chunks > _WORTH_A_SNAPSHOT:
                with suppress(StoreReplaced):
                    settle(self._resources.of(name))

    def close(self) -> None:
        self._threads.close()
        self.recorder.close()
        if self._open_log.cache_info().currsize:
            self._open_log().close()
        if self._exporter:
            self._exporter.close()
        self._erasures.finish(_ERASURE_SECONDS)
        self._resources.close()

    def _runner(self, resources: Resources) -> QueryRunner:
        stages = resources.kept(Stage, _stages)
        admission = self._admission.wanting(lambda part: has_work(stages[part]))
        return QueryRunner(admission, stages, self.recorder.record, self._threads)


def _stages(resources: Resources) -> dict[str, Stage]:
    topology = resources.topology
    parts = (part for name in topology.stage_names for part in topology.parts(name))
    return {part: build_stage(part, resources) for part in parts}


def _ingestor(resources: Resources) -> Ingestor:
    return Ingestor(resources, ingest_hooks(resources))
