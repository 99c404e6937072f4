"""The backend: every operation that an interface offers, alike in process and on streams.

A module that loads the store or a stage is imported by the method that needs it, so that a query
on streams starts fast. Reads check no permission: a server applies its caller's.
"""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from evitrail.base_client import BaseClient
from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document, Receipt
from evitrail.errors import InvalidInput, Unavailable
from evitrail.explanations import Explanation
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.topology import Topology
from evitrail.traces import TraceEntry
from evitrail_workers.backend import operations
from evitrail_workers.config.config import Config
from evitrail_workers.streams.monitor import Monitor, Status

if TYPE_CHECKING:
    from evitrail_workers.diagnosis.drafts.draft import Drafted
    from evitrail_workers.diagnosis.gaps.report import GapReport
    from evitrail_workers.diagnosis.replay.report import ReplayReport
    from evitrail_workers.ingest.sync.report import SyncReport
    from evitrail_workers.store.catalog import Catalog
    from evitrail_workers.store.collections import Collections
    from evitrail_workers.store.records import Chunk, Record
    from evitrail_workers.store.store import Store
    from evitrail_workers.traces.log import FinishedRequest, TraceLog
    from evitrail_workers.traces.totals import Totals

T = TypeVar("T")
Health = Literal["ok", "degraded", "unavailable"]
TraceListener = Callable[[list[TraceEntry]], None]

RETRY_AFTER_MS = 1_000


class Backend(BaseClient):
    """Adds to a client's methods those that need the store, the request log or the workers."""

    config: Config
    # Where it runs, in words.
    mode: str
    # The topology that queries run with, and the settings that go with each of them.
    topology: Topology
    query_settings: dict[str, Any]
    # The text that a sync sends at a time.
    batch_characters: int
    # For a view of a collection, the backend whose connections it shares.
    _owner: Self | None = None

    def close(self) -> None:
        self._close_if_opened("_whole_log", "_stores")

    @property
    def collection_name(self) -> str:  # type: ignore[override]
        return self.config.collection

    @abstractmethod
    def collection(self, name: str) -> Self: ...

    def perform(self, call: Call[T], **local: Any) -> T:
        """`local` arguments, which tell of progress, count only where it runs in this process."""
        if self.reaches_store:
            # As another process would get them, so that each accepts the same arguments.
            arguments = operations.decode(call.encode()).arguments
            answer = operations.run(self, call.name, arguments, **local)
        else:
            answer = self._perform_elsewhere(call)
        return call.finish(answer)

    @property
    def stated_settings(self) -> dict[str, Any]:
        """The overrides that an operation elsewhere is given. The name only says where that is."""
        return {key: value for key, value in self.config.overrides.items() if key != "name"}

    def _perform_elsewhere(self, call: Call[T]) -> T:
        raise NotImplementedError

    # Ask and write, from a server's event loop.

    @abstractmethod
    def serving(self, *, warm: bool) -> AbstractAsyncContextManager[object]:
        """Surrounds the async calls. With `warm`, the first query doesn't wait for a model."""

    @abstractmethod
    async def send_async(self, query: Query) -> Result:
        """Under overload, a query that can't be answered by its deadline is rejected."""

    @property
    def upload_turn(self) -> AbstractAsyncContextManager[None]:
        """A server holds it while it checks and stores one upload."""
        return nullcontext()

    @abstractmethod
    async def ingest_async(self, documents: Sequence[Document]) -> list[Receipt]:
        """A rejected document has its receipt, and raises nothing."""

    # Sync.

    def sync(self, *paths: str | Path, **options: Any) -> "SyncReport":
        """Brings the corpus in line with files and folders, as `evitrail ingest` does.

        The options are the fields of `SyncOptions`, such as `acl`, `prune` and `dry_run`. What is
        stored before an interruption stays, and the next sync does the rest.
        """
        from evitrail_workers.ingest.sync.loading import DryRun, Load
        from evitrail_workers.ingest.sync.options import SyncOptions
        from evitrail_workers.ingest.sync.syncer import Syncer

        stated = SyncOptions(paths=paths, **options)
        # Before the catalog, since only workers that have started can say which store is theirs.
        require_acl = self.requires_acl
        syncer = Syncer(stated, self.catalog, self.config.home)
        loading = (self.catalog, stated.observer, self.batch_characters)
        if stated.dry_run:
            return syncer.once(DryRun(*loading, require_acl=require_acl))
        self.open()
        new_load = partial(Load, self, *loading)
        return syncer.watch(new_load) if stated.watch else syncer.once(new_load())

    @property
    def requires_acl(self) -> bool:
        return self.topology.corpus.require_acl

    # Read.

    def chunks(self, id: str) -> list["Chunk"]:
        """A document's chunks in the serving generation, in order."""
        from evitrail_workers.store.records import Chunk

        return self.perform(Call("chunks", list[Chunk], id=id))

    def records(self, ids: Sequence[str]) -> dict[str, "Record"]:
        return self.catalog.records(ids)

    def export(self) -> Iterator[Document]:
        self.require_store()
        return super().export()

    def explain(
        self,
        document: str,
        query: Query,
        *,
        ask: Callable[[Query], Result] | None = None,
        **options: Any,
    ) -> Explanation:
        """`why` for a server, which sends the queries and limits the answer. See `explain`."""
        from evitrail_workers.diagnosis.why.explain import explain

        self.require_store()
        if ask is None:
            self.open()
            ask = self.send
        return explain(ask, self.store, self.topology, document, query, **options)

    # Status.

    @abstractmethod
    def status(self) -> Status | None:
        """None where there are no workers."""

    @abstractmethod
    def health(self) -> Health:
        """Raises `Unavailable` where it can't find out."""

    @abstractmethod
    def monitor(self) -> AbstractContextManager[Monitor]:
        """The workers, dead letters and trace stream. Raises `Unavailable` if nothing runs."""

    # Traces.

    @abstractmethod
    def listening(self, listener: TraceListener) -> AbstractAsyncContextManager[None]:
        """Within it, another thread calls `listener` with every new trace entry."""

    def follow(
        self, after: str | None, on_trouble: Callable[[Unavailable], None]
    ) -> Iterator[list[TraceEntry]]:
        """The trace stream in batches, maybe empty. It keeps its place while Redis is down."""
        while True:
            try:
                with self.monitor() as monitor:
                    after = after or monitor.newest_trace_id()
                    yield []
                    while True:
                        after, entries = monitor.traces_after(after)
                        yield entries
            except Unavailable as error:
                on_trouble(error)
                yield []
                time.sleep(2)

    def requests(self, **conditions: Any) -> Iterator["FinishedRequest"]:
        """Past requests, newest first. See `search` for the conditions."""
        from evitrail_workers.diagnosis.why.logged_requests import search

        return search(self._current_log(wait=True), **conditions)

    def replay(
        self, settings: dict[str, Any] | None = None, *, observer: Any = None, **options: Any
    ) -> "ReplayReport":
        """What a change would do to past requests' windows. See `replaying` for the options."""
        from evitrail_workers.diagnosis.replay.report import ReplayReport

        call = Call("replay", ReplayReport, settings=settings, **options)
        return self.perform(call, observer=observer)

    def gaps(self, *, observer: Any = None, **options: Any) -> "GapReport":
        """Past questions with no good answer, by subject. See `usage` for the options."""
        from evitrail_workers.diagnosis.gaps.report import GapReport

        return self.perform(Call("gaps", GapReport, **options), observer=observer)

    def labels(self, *, observer: Any = None, **options: Any) -> "Drafted":
        """A draft of a labelled set. See `usage` for the options."""
        from evitrail_workers.diagnosis.drafts.draft import Drafted

        return self.perform(Call("labels", Drafted, **options), observer=observer)

    def trace_of(self, request: str, *, wait: bool = True) -> list[TraceEntry]:
        return self._current_log(wait=wait).entries(request)

    def totals(
        self, *, wait: bool = False, of_all: bool = False
    ) -> tuple[dict[str, "Totals"], int]:
        """The totals by stage, of this collection or of all, and how many spans were missed."""
        trace_log = self._current_log(wait=wait)
        totals = trace_log.deployment_totals() if of_all else trace_log.totals()
        return totals, trace_log.position().missed

    @abstractmethod
    def _current_log(self, *, wait: bool) -> "TraceLog":
        """With `wait`, it also has the finished requests that another process is still logging."""

    @property
    def _trace_log(self) -> "TraceLog":
        return (self._owner or self)._whole_log.of(self.collection_name)

    @cached_property
    def _whole_log(self) -> "TraceLog":
        from evitrail_workers.store.request_log import open_log

        self.require_store()
        self.stores.default  # noqa: B018 - the log lies beside it, so it must be the right one
        return open_log(self.config, self.stores)

    # The store.

    @property
    def store(self) -> "Store":
        """The collection's, as it is now: an empty one while it doesn't exist."""
        return self.stores.store(self.collection_name)

    @property
    def stores(self) -> "Collections":
        return (self._owner or self)._stores

    @cached_property
    def _stores(self) -> "Collections":
        return self._open_store()

    @property
    def reaches_store(self) -> bool:
        """If not, a worker or the server runs what needs the store."""
        return True

    @property
    def catalog(self) -> "Catalog":
        from evitrail_workers.store.catalog import LOOKUPS, Catalog

        def look_up(name: str, argument: list[str]) -> Any:
            if self.reaches_store:
                return LOOKUPS[name](self.store, argument)
            return self._perform_elsewhere(Call("look_up", object, name=name, argument=argument))

        return Catalog(look_up)

    @property
    def place(self) -> str:
        """Where the documents are, for a message. It holds no password."""
        if self.collection_name == DEFAULT_COLLECTION:
            return self._location
        return f"the collection {self.collection_name!r} of {self._location}"

    @property
    def _location(self) -> str:
        if (file := self.config.store_file) is None:
            return "the store that EVITRAIL_STORE_URL names"
        return str(self.config.home if file.parent == self.config.home else file)

    @property
    def missing_store(self) -> str | None:
        """What to tell the user, if using this backend would create its store."""
        return None

    def require_store(self) -> None:
        """For an operation that only reads, which must not take a mistyped folder for a new one."""
        if self.missing_store:
            raise InvalidInput(self.missing_store)

    def for_queries(self) -> AbstractContextManager[BaseClient]:
        """A client for queries alone. Where there is no store yet, it leaves none behind."""
        return self

    def _open_store(self) -> "Collections":
        from evitrail_workers.store.collections import Collections

        return Collections(self.config.store_url, self.config.topology.corpus.open_collections)

    def _close_if_opened(self, *properties: str) -> None:
        for name in properties:
            if name in vars(self):
                getattr(self, name).close()
