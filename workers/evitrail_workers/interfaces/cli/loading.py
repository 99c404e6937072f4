"""Sends the documents that `ingest` has read, or lists what sending them would do."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evitrail.client import Client
from evitrail.documents import Document
from evitrail_workers.corpus.reads import load_records
from evitrail_workers.corpus.records import content_digest
from evitrail_workers.corpus.store import Store
from evitrail_workers.ingest.readers import Problem
from evitrail_workers.ingest.sync import Located
from evitrail_workers.interfaces.cli.output import Progress, note, printable

_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 512, 8_000_000
_SKIPS_NAMED = 10


class Loader:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._seen_in: dict[str, str] = {}

    def load(self, items: Iterable[Located | Problem]) -> None:
        with Progress("documents") as progress:
            for batch in self._batches(items):
                self.send(batch, progress)

    def send(self, batch: list[Located], progress: Progress) -> None:
        raise NotImplementedError

    def prune(self, ids: list[str]) -> None:
        self.load(Located(id, Document(id=id, deleted=True)) for id in ids)

    def summary(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self.counts.items())

    def report(self, problem: Problem) -> None:
        self.counts["skipped" if problem.skipped else "rejected"] += 1
        if not problem.skipped:
            note(problem)
        elif self.counts["skipped"] <= _SKIPS_NAMED:
            note(f"skipped {problem}")

    def _batches(self, items: Iterable[Located | Problem]) -> Iterator[list[Located]]:
        batch: list[Located] = []
        characters = 0
        for item in items:
            if isinstance(checked := self._unless_clashing(item), Problem):
                self.report(checked)
                continue
            batch.append(checked)
            characters += len(checked.document.body or "")
            if len(batch) == _BATCH_DOCUMENTS or characters > _BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
        if batch:
            yield batch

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
    def __init__(self, trail: Client) -> None:
        super().__init__()
        self._trail = trail

    def send(self, batch: list[Located], progress: Progress) -> None:
        documents = [document for _, document in batch]
        receipts = self._trail.ingest(
            documents, check=False, on_receipt=lambda _: progress.advance()
        )
        for (where, document), receipt in zip(batch, receipts, strict=True):
            if receipt.status == "rejected":
                self.report(Problem(where, f"{document.id}: {receipt.error}"))
            elif receipt.status == "superseded":
                self.counts["superseded by a higher version"] += 1
            else:
                self.counts["deleted" if document.deleted else "stored"] += 1
                self.counts["chunks embedded"] += receipt.embedded


class DryRun(Loader):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    def send(self, batch: list[Located], progress: Progress) -> None:
        stored = load_records(self._store, [document.id for _, document in batch])
        for _, document in batch:
            record = stored[document.id]
            if document.deleted:
                action = "keep" if record.deleted else "delete"
            elif record.deleted:
                action = "add"
            else:
                same_text = document.body is None or content_digest(document) == record.digest
                same_fields = document.body is None or (
                    document.metadata,
                    document.source,
                    document.timestamp,
                ) == (
                    record.metadata,
                    record.source,
                    record.timestamp,
                )
                action = (
                    "keep"
                    if same_text and same_fields and document.acl in (None, record.acl)
                    else "update"
                )
            self.counts[f"to {action}"] += 1
            if action != "keep":
                print(action, printable(document.id))
