"""Sends the documents that `ingest` has read, or lists what sending them would do."""

import time
from collections import Counter
from collections.abc import Iterable

from evitrail.client import Client
from evitrail.documents import Document, Receipt, acl_for
from evitrail.errors import InvalidInput
from evitrail_workers.corpus.reads import load_folders, load_records
from evitrail_workers.corpus.records import Record, looks_the_same
from evitrail_workers.corpus.store import Store
from evitrail_workers.corpus.versions import applied, is_from_sync
from evitrail_workers.corpus.writes import NOT_STORED, with_origins
from evitrail_workers.ingest.read_ahead import ReadAhead
from evitrail_workers.ingest.readers import Problem
from evitrail_workers.ingest.sync import Located
from evitrail_workers.interfaces.cli.output import Progress, note, printable

_BATCH_DOCUMENTS = 512
# Streams feed many workers. In process, a batch is what an interrupted ingest has to do again.
_CHARACTERS_ON_STREAMS, _CHARACTERS_IN_PROCESS = 8_000_000, 400_000
_NAMED_OF_A_KIND = 10
_KEPT = "kept their stored permissions"


class Loader:
    characters = _CHARACTERS_ON_STREAMS

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._seen_in: dict[str, str] = {}

    def load(self, items: Iterable[Located | Problem], total: int | None = None) -> None:
        with Progress("documents", total) as progress:
            for batch in ReadAhead(map(self._unless_clashing, items), self._share):
                for problem in (item for item in batch if isinstance(item, Problem)):
                    self.report(problem)
                if documents := [item for item in batch if isinstance(item, Located)]:
                    self.send(documents, progress)

    def send(self, batch: list[Located], progress: Progress) -> None:
        raise NotImplementedError

    def prune(self, ids: list[str]) -> None:
        self.load((Located(id, Document(id=id, deleted=True)) for id in ids), len(ids))

    def summary(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self.counts.items())

    def report(self, problem: Problem) -> None:
        if problem.skipped and not problem.in_part:
            self._count_and_name("skipped", f"skipped {problem}")
        else:
            self.counts["read in part" if problem.in_part else "rejected"] += 1
            note(problem)

    def _count_and_name(self, kind: str, line: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _NAMED_OF_A_KIND:
            note(line)

    def _share(self, item: Located | Problem) -> float:
        characters = len(item.document.body or "") if isinstance(item, Located) else 0
        return max(1 / _BATCH_DOCUMENTS, characters / self.characters)

    def _unless_clashing(self, item: Located | Problem) -> Located | Problem:
        """JSON Lines is a log of events, so it may repeat an id. Elsewhere that loses a record."""
        if (
            isinstance(item, Problem)
            or item.document.body is None
            or item.document.version is not None
        ):
            return item
        first = self._seen_in.setdefault(item.document.id, item.where)
        file = first.rpartition(":")[0]
        is_log = file == item.where.rpartition(":")[0] and file.lower().endswith(
            ("jsonl", "ndjson", "stdin")
        )
        if first == item.where or is_log:
            return item
        return Problem(item.where, f"the id {item.document.id!r} is already used by {first}")


class Load(Loader):
    def __init__(self, trail: Client, store: Store | None, *, in_process: bool) -> None:
        """`store` is None on a host that reaches only Redis."""
        super().__init__()
        self._trail, self._store = trail, store
        self.characters = _CHARACTERS_IN_PROCESS if in_process else _CHARACTERS_ON_STREAMS
        # Sound documents that a model's failure kept out.
        self.to_retry: set[str] = set()

    def send(self, batch: list[Located], progress: Progress) -> None:
        documents = [document for _, document in batch]
        receipts = self._trail.ingest(
            documents, check=False, on_receipt=lambda _: progress.advance()
        )
        for item, receipt in zip(batch, receipts, strict=True):
            self._count(item, receipt)
        self._name_kept(
            document
            for document, receipt in zip(documents, receipts, strict=True)
            if receipt.status == "stored"
        )

    def _count(self, item: Located, receipt: Receipt) -> None:
        where, document = item
        if receipt.status == "rejected":
            self.report(Problem(where, f"{document.id}: {receipt.error}"))
            if (receipt.error or "").startswith(NOT_STORED):
                self.to_retry.add(document.id)
        elif receipt.status == "superseded":
            line = f"{where}: {document.id} is already stored with the version {receipt.version}"
            self._count_and_name("superseded", line)
        else:
            self.counts["deleted" if document.deleted else "stored"] += 1
            self.counts["chunks embedded"] += receipt.embedded

    def _name_kept(self, documents: Iterable[Document]) -> None:
        """Tells where the permissions are not those that a file or `--acl` states."""
        last = {document.id: document for document in documents}
        stated = {id: acl for id, each in last.items() if (acl := _stated_acl(each)) is not None}
        if self._store and stated:
            for id, record in load_records(self._store, list(stated)).items():
                if set(record.acl or ()) != set(stated[id]):
                    tags = ", ".join(record.acl or ["nobody"])
                    self._count_and_name(_KEPT, f"{id} keeps its stored permissions ({tags})")


class DryRun(Loader):
    """Applies the events to copies of the records, by the same rules as a commit."""

    def __init__(self, store: Store, *, require_acl: bool) -> None:
        super().__init__()
        self._store, self._require_acl = store, require_acl
        self._folders, self._changed = load_folders(store), dict[str, Record]()
        self._version = time.time_ns() // 1000

    def send(self, batch: list[Located], progress: Progress) -> None:
        documents = [document for _, document in batch]
        stored = load_records(self._store, [document.id for document in documents])
        self._folders = with_origins(self._folders, documents)
        for where, document in batch:
            try:
                action = self._action(self._changed.get(document.id, stored[document.id]), document)
            except InvalidInput as error:
                self.report(Problem(where, f"{document.id}: {error}"))
                continue
            self.counts[f"to {action}"] += 1
            if action != "keep":
                print(action, printable(document.id))

    def _action(self, before: Record, event: Document) -> str:
        self._version += 1
        version = self._version if event.version is None else event.version
        acls = self._folders[event.synced_from.folder].acls if event.synced_from else {}
        after, _ = applied(before, event, version, acls, require_acl=self._require_acl)
        if looks_the_same(before, after):
            return "keep"
        self._changed[event.id] = after
        if before.deleted:
            return "keep" if after.deleted else "add"
        return "delete" if after.deleted else "update"


def _stated_acl(document: Document) -> list[str] | None:
    if (origin := document.synced_from) and is_from_sync(document):
        return acl_for(origin.file, origin.acls) if origin.acl is None else origin.acl
    return None
