"""Sends the documents that a sync has read, or lists what sending them would do."""

from collections.abc import Iterable, Iterator

from evitrail.base_client import BaseClient
from evitrail.documents import Document, Receipt, acl_for
from evitrail.errors import InvalidInput
from evitrail_workers.ingest.id_clashes import IdClashes
from evitrail_workers.ingest.read_ahead import ReadAhead, T
from evitrail_workers.ingest.readers import ReadProblem
from evitrail_workers.ingest.sync.holds import Located
from evitrail_workers.ingest.sync.report import Advance, Observer, SyncReport
from evitrail_workers.store.catalog import Catalog
from evitrail_workers.store.events import Changeset
from evitrail_workers.store.permissions import is_from_sync, is_same
from evitrail_workers.store.records import looks_the_same
from evitrail_workers.store.writes import NOT_STORED

_BATCH_DOCUMENTS = 512
_NAMED_OF_A_KIND = 10
_KEPT = "kept their stored permissions"


class Loader:
    """Takes one pass's documents in batches, and keeps its report."""

    def __init__(self, catalog: Catalog, observer: Observer, characters: int) -> None:
        """A batch holds about `characters` of text."""
        self.report = SyncReport()
        self._catalog = catalog
        self._observer = observer
        self._characters = characters
        self.rejected: set[str] = set()
        self._clashes = IdClashes()

    def load(self, items: Iterable[Located | ReadProblem], total: int | None = None) -> None:
        with self._observer.progress("documents", total) as advance:
            batches = iter(ReadAhead(map(self._unless_clashing, items), self._share))
            for batch in _with_company(batches) if total else batches:
                for problem in (item for item in batch if isinstance(item, ReadProblem)):
                    self.add_problem(problem)
                if documents := [item for item in batch if isinstance(item, Located)]:
                    self.send(documents, advance)

    def send(self, batch: list[Located], advance: Advance) -> None:
        raise NotImplementedError

    def prune(self, ids: list[str]) -> None:
        self.load((Located(id, Document(id=id, deleted=True)) for id in ids), len(ids))

    def add_problem(self, problem: ReadProblem) -> None:
        (self.report.held if problem.held else self.report.problems).append(problem)
        if problem.skipped and not problem.in_part:
            self._count_and_name("skipped", f"skipped {problem}")
            return
        kind = "held back" if problem.held else "read in part" if problem.in_part else "rejected"
        self.report.counts[kind] += 1
        self._observer.note(str(problem))

    def _reject(self, item: Located, cause: object) -> None:
        self.add_problem(ReadProblem(item.where, f"{item.document.id}: {cause}"))
        self.rejected.add(item.document.id)

    def _count_and_name(self, kind: str, line: str) -> None:
        self.report.counts[kind] += 1
        if self.report.counts[kind] <= _NAMED_OF_A_KIND:
            self._observer.note(line)

    def _share(self, item: Located | ReadProblem) -> float:
        characters = len(item.document.body or "") if isinstance(item, Located) else 0
        return max(1 / _BATCH_DOCUMENTS, characters / self._characters)

    def _unless_clashing(self, item: Located | ReadProblem) -> Located | ReadProblem:
        return item if isinstance(item, ReadProblem) else self._clashes.problem(*item) or item


class Load(Loader):
    def __init__(
        self, client: BaseClient, catalog: Catalog, observer: Observer, characters: int
    ) -> None:
        super().__init__(catalog, observer, characters)
        self._client = client
        # Sound documents that a model's failure kept out.
        self.to_retry: set[str] = set()

    def send(self, batch: list[Located], advance: Advance) -> None:
        documents = [document for _, document in batch]
        receipts = self._client.ingest(documents, check=False, on_receipt=lambda _: advance(1))
        stored = []
        for item, receipt in zip(batch, receipts, strict=True):
            self._count(item, receipt)
            if receipt.status == "stored":
                stored.append(item.document)
        self._name_kept(stored)

    def _count(self, item: Located, receipt: Receipt) -> None:
        where, document = item
        if receipt.note:
            self._observer.note(receipt.note)
        if receipt.status == "rejected":
            self._reject(item, receipt.error)
            if (receipt.error or "").startswith(NOT_STORED):
                self.to_retry.add(document.id)
        elif receipt.status == "superseded":
            line = f"{where}: {document.id} is already stored with the version {receipt.version}"
            self._count_and_name("superseded", line)
        elif not _is_bookkeeping(document):
            self.report.counts["deleted" if document.deleted else "stored"] += 1
            self.report.counts["chunks embedded"] += receipt.embedded

    def _name_kept(self, documents: Iterable[Document]) -> None:
        """Tells where the permissions are not those that a file or `--acl` states."""
        last = {document.id: document for document in documents}
        stated = {id: acl for id, each in last.items() if (acl := _stated_acl(each)) is not None}
        for id, record in (self._catalog.records(list(stated)) if stated else {}).items():
            is_served = not record.deleted and record.state.acl_from != "held"
            if is_served and not is_same(record.acl, stated[id]):
                tags = ", ".join(record.acl or ["nobody"])
                self._count_and_name(_KEPT, f"{id} keeps its stored permissions ({tags})")


class DryRun(Loader):
    """Applies the events to copies of the records, by the same rules as a commit."""

    def __init__(
        self, catalog: Catalog, observer: Observer, characters: int, *, require_acl: bool
    ) -> None:
        super().__init__(catalog, observer, characters)
        self._corpus = Changeset({}, catalog.folders(), require_acl)
        self._accepted = 2**61

    def send(self, batch: list[Located], advance: Advance) -> None:
        unknown = {document.id for _, document in batch} - self._corpus.records.keys()
        self._corpus.records |= self._catalog.records(list(unknown))
        for item in batch:
            document = item.document
            try:
                action = self._action(document)
            except InvalidInput as error:
                self._reject(item, error)
                continue
            if action != "keep":
                self.report.planned.append((action, document.id))
                self._observer.plan(action, document.id)
            if action != "keep" or not _is_bookkeeping(document):
                self.report.counts[f"to {action}"] += 1

    def _action(self, event: Document) -> str:
        self._accepted += 1
        before = self._corpus.records[event.id]
        self._corpus.apply(event, self._accepted)
        after = self._corpus.records[event.id]
        if looks_the_same(before, after):
            return "keep"
        if before.deleted:
            return "keep" if after.deleted else "add"
        return "delete" if after.deleted else "update"


def _with_company(batches: Iterator[list[T]]) -> Iterator[list[T]]:
    """The first file doesn't go alone, since a new store takes its first batch's language."""
    first = next(batches, [])
    yield first + next(batches, []) if len(first) == 1 else first
    yield from batches


def _is_bookkeeping(document: Document) -> bool:
    """Whether it is a sync's word on a document whose file it didn't read."""
    return document.body is None and is_from_sync(document)


def _stated_acl(document: Document) -> list[str] | None:
    if (origin := document.synced_from) and is_from_sync(document):
        return acl_for(origin.file, origin.acls) if origin.acl is None else origin.acl
    return None
