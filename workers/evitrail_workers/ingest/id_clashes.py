"""Finds the records that would replace an earlier one of the same reading."""

from evitrail.documents import Document
from evitrail_workers.ingest.readers import ReadProblem


class IdClashes:
    def __init__(self) -> None:
        self._seen_in: dict[str, str] = {}

    def problem(self, where: str, document: Document) -> ReadProblem | None:
        """JSON Lines is a log of events, so it may repeat an id. Elsewhere that loses a record."""
        if document.body is None or document.version is not None:
            return None
        first = self._seen_in.setdefault(document.id, where)
        file = first.rpartition(":")[0]
        is_log = file == where.rpartition(":")[0] and file.lower().endswith(
            ("jsonl", "ndjson", "stdin")
        )
        if first == where or is_log:
            return None
        return ReadProblem(where, f"the id {document.id!r} is already used by {first}")
