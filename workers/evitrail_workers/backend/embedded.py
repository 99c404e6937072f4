"""The backend whose pipeline runs in this process."""

import asyncio
import copy
import os
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NoReturn, Self

from evitrail.base_client import (
    BaseClient,
    DocumentEvent,
    FeedbackUpload,
    QueryEvent,
    checked_query,
    events_of,
)
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document, Receipt
from evitrail.errors import Unavailable
from evitrail.feedback import FeedbackEvents, FeedbackReceipt
from evitrail.queries import Query
from evitrail.results import Result
from evitrail_workers.backend.base import RETRY_AFTER_MS, Backend, Health, TraceListener
from evitrail_workers.backend.upload_turns import UploadTurns
from evitrail_workers.config.config import Config

if TYPE_CHECKING:
    from evitrail_workers.backend.local_pipeline import LocalPipeline
    from evitrail_workers.traces.log import TraceLog

# Leaves room for other work in asyncio's default thread pool.
_QUERIES_AT_ONCE = min(30, (os.cpu_count() or 1) + 2)


class Embedded(Backend):
    """Evitrail with no server. It shares its data folder safely with other processes."""

    mode = "in process"
    # What an interrupted sync has to do again.
    batch_characters = 400_000

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        home: str | Path | None = None,
        topology: str | Path | None = None,
        store_url: str | None = None,
        collection: str = DEFAULT_COLLECTION,
    ) -> None:
        config = Config.load(topology, settings, home=home, store_url=store_url)
        self._configure(config.in_collection(collection))
        self.open()

    @classmethod
    def of(cls, config: Config, generation: int | None = None) -> "Embedded":
        """Opens nothing yet, so that a command which only reads loads no stage."""
        embedded = cls.__new__(cls)
        embedded._configure(config, generation)
        return embedded

    def _configure(self, config: Config, generation: int | None = None) -> None:
        self.config = config
        self.topology = config.topology
        self.query_settings = config.query_settings
        self._uploads = UploadTurns()
        self._query_turn = asyncio.Semaphore(_QUERIES_AT_ONCE)
        self._generation = generation

    def collection(self, name: str) -> Self:
        view = copy.copy(self)
        view.config = self.config.in_collection(name)
        view._owner = self._owner or self
        return view

    @property
    def pipeline(self) -> "LocalPipeline":
        return self._owner._pipeline.of(self.collection_name) if self._owner else self._pipeline

    @cached_property
    def _pipeline(self) -> "LocalPipeline":
        from evitrail_workers.backend.local_pipeline import LocalPipeline

        return LocalPipeline(self.config, self.stores, self._generation)

    @property
    def _has_pipeline(self) -> bool:
        return "_pipeline" in vars(self._owner or self)

    def open(self) -> None:
        self.pipeline  # noqa: B018 - before threads could each build one

    def close(self) -> None:
        if self._owner:
            return
        try:
            if self._has_pipeline:
                self.pipeline.write_snapshots()
        finally:
            self._close_if_opened("_pipeline")
            super().close()

    def send(self, event: QueryEvent) -> Result:
        query = checked_query(event, self.query_settings)
        return query if isinstance(query, Result) else self.pipeline.ask(query)

    def ingest(self, documents: Iterable[DocumentEvent], **options: Any) -> list[Receipt]:
        return self.pipeline.ingest(list(events_of(documents)), **options)

    def feedback(self, events: FeedbackEvents, *, check: bool = True) -> list[FeedbackReceipt]:
        upload = FeedbackUpload(events, check)
        for batch in upload.batches():
            upload.stored += self.pipeline.feedback_writer.write(batch, self.trace_of)
        return upload.receipts()

    @asynccontextmanager
    async def serving(self, *, warm: bool) -> AsyncIterator[None]:
        with self:
            if warm:
                for stage in self.pipeline.stages.values():
                    stage.warm()
                self.ask("warm up", record=False)
            yield

    async def send_async(self, query: Query) -> Result:
        try:
            async with asyncio.timeout(query.deadline_ms / 2000):
                await self._query_turn.acquire()
        except TimeoutError:
            return Result(
                id=query.id or uuid.uuid4().hex,
                status="rejected",
                error="overloaded: it could not be answered by its deadline",
                retry_after_ms=RETRY_AFTER_MS,
            )
        try:
            return await asyncio.to_thread(self.send, query)
        finally:
            self._query_turn.release()

    @property
    def upload_turn(self) -> AbstractAsyncContextManager[None]:
        return self._uploads.turn(self.collection_name)

    async def ingest_async(self, documents: Sequence[Document]) -> list[Receipt]:
        """A commit at a time, so that a server that stops needn't finish the whole upload."""
        from evitrail_workers.backend.local_pipeline import COMMIT_DOCUMENTS
        from evitrail_workers.database import pages

        pipeline = self.pipeline
        ingestor = cache(pipeline.ingestor)
        receipts = []
        for page in pages(documents, COMMIT_DOCUMENTS):
            store = partial(pipeline.ingest, page, ingestor=ingestor, check=False)
            receipts += await self._uploads.run(store)
        return receipts

    def status(self) -> None:
        return None

    def health(self) -> Health:
        self.store.state()
        return "ok"

    def monitor(self) -> NoReturn:
        raise Unavailable("nothing is running: start `evitrail up`, or set EVITRAIL_REDIS_URL")

    @asynccontextmanager
    async def listening(self, listener: TraceListener) -> AsyncIterator[None]:
        # The list is replaced, not changed, since a query's thread may be going through it.
        recorder = self.pipeline.recorder
        recorder.listeners = [*recorder.listeners, listener]
        try:
            yield
        finally:
            recorder.listeners = [each for each in recorder.listeners if each != listener]

    def _current_log(self, *, wait: bool) -> "TraceLog":
        if self._has_pipeline:
            self.pipeline.recorder.flush()
        return self._trace_log

    @property
    def missing_store(self) -> str | None:
        advice = "check EVITRAIL_HOME, or run `evitrail ingest`"
        if self.config.lacks_store:
            return f"there are no documents in {self.place}; {advice}"
        return None

    @contextmanager
    def for_queries(self) -> Iterator[BaseClient]:
        if not self.config.lacks_store:
            with self:
                yield self
            return
        with TemporaryDirectory() as home, self.of(self.config.aside(Path(home))) as empty:
            yield empty
