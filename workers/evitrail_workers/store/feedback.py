"""Stored feedback: the marks that callers gave to documents, for their questions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sql
from msgspec import Struct, structs

from evitrail.documents import Document
from evitrail.feedback import Feedback
from evitrail.timestamps import format_timestamp, parse_timestamp
from evitrail_workers.database import pages
from evitrail_workers.store import tables
from evitrail_workers.store.reads import records_in
from evitrail_workers.store.records import Record, digest
from evitrail_workers.store.store import Store

_marks = tables.feedback.c
_documents = tables.documents.c
_chunks = tables.chunks.c


class Mark(Struct, kw_only=True):
    """A row of the feedback table, less its keys."""

    question: str
    request: str | None = None
    doc_id: str
    # The passage, if one was named: its chunk in `generation`, and a place within it.
    chunk_id: str | None = None
    generation: int = 0
    offset: int | None = None
    # The document's digest at the time. Once that changes, the mark is on the whole document.
    digest: str = ""
    useful: bool
    source: str
    principals: list[str] = []
    trusted: bool = True
    # Seconds since 1970.
    at: float

    @classmethod
    def of(cls, event: Feedback, record: Record, now: float) -> "Mark":
        """`event` has its question's text. A time in the future would outrank later marks."""
        at = parse_timestamp(event.timestamp).timestamp() if event.timestamp else now
        return cls(
            question=event.query or "",
            request=event.request,
            doc_id=record.id,
            offset=event.offset,
            digest=record.digest,
            useful=event.useful,
            source=event.source,
            principals=sorted(set(event.principals)),
            trusted=event.trusted,
            at=round(min(max(at, 0.0), now), 6),
        )

    def event(self) -> Feedback:
        """The event that stores this mark again."""
        return Feedback(
            query=self.question,
            request=self.request,
            doc_id=self.doc_id,
            offset=self.offset,
            useful=self.useful,
            principals=self.principals,
            source=self.source,
            trusted=self.trusted,
            timestamp=format_timestamp(datetime.fromtimestamp(self.at, UTC)),
        )


def question_id(question: str) -> str:
    return digest(question.casefold().strip().rstrip("?!. ").split())


def has_marks(store: Store) -> bool:
    return bool(store.prepared(_any_mark)()[0][0])


def list_marks(
    store: Store, source: str | None = None, doc_ids: Sequence[str] | None = None
) -> Iterator[Mark]:
    """All feedback, or one source's or some documents', oldest first.

    No permission is checked. A passage is named by its chunk in the generation that serves.
    """
    generation = store.state().generation
    columns = [_marks[name] for name in Mark.__struct_fields__ if name != "chunk_id"]
    statement = (
        sql.select(*columns, current_chunk(generation).label("chunk_id"))
        .join_from(tables.feedback, tables.documents, _marks.doc_id == _documents.id)
        .where(sql.true() if source is None else _marks.source == source)
        .where(sql.true() if doc_ids is None else _marks.doc_id.in_(doc_ids))
        .order_by(_marks.at, _marks.id)
    )
    for row in store.database.fetch(statement):
        mark = msgspec.convert(row, Mark, from_attributes=True)
        mark.generation = generation
        mark.offset = mark.offset if mark.chunk_id else None
        yield mark


def with_feedback(
    store: Store, exported: Iterable[Document], doc_ids: Sequence[str] | None = None
) -> Iterator[Document]:
    """Gives each document of an export the feedback on it. `doc_ids` are those of a page."""
    events = defaultdict(list)
    for mark in list_marks(store, doc_ids=doc_ids):
        events[mark.doc_id].append(mark.event())
    for document in exported:
        document.store_feedback = events.pop(document.id, [])
        yield document


def current_chunk(generation: Any) -> sql.ColumnElement[str]:
    """A mark's chunk in a generation, or null. The statement must join the mark's document."""
    around = (
        sql.select(_chunks.id)
        .where(_chunks.doc_id == _marks.doc_id, _chunks.start <= _marks.offset)
        # Adding zero keeps SQLite from scanning the whole generation by its primary key.
        .where(_chunks.generation + sql.literal_column("0") == generation)
        .order_by(_chunks.ordinal.desc())
        .limit(sql.literal_column("1"))
        .offset(sql.literal_column("0"))
    )
    return sql.case(
        (_marks.offset.is_(None) | (_marks.digest != _documents.digest), sql.null()),
        (_marks.generation == generation, _marks.chunk_id),
        else_=around.scalar_subquery(),
    )


def insert_marks(connection: sql.Connection, marks: Sequence[Mark], revision: int) -> None:
    """A source's later mark on the same question and passage replaces its earlier one."""
    rows = {}
    for mark in sorted(marks, key=lambda mark: mark.at):
        question = question_id(mark.question)
        id = digest(question, mark.doc_id, mark.offset, mark.source, mark.trusted, mark.principals)
        rows[id] = structs.asdict(mark) | {"id": id, "question_id": question, "revision": revision}
    for page in pages(list(rows)):
        stored = connection.execute(sql.select(_marks.id, _marks.at).where(_marks.id.in_(page)))
        overtaken = {id for id, at in stored if at > rows[id]["at"]}
        if newer := [id for id in page if id not in overtaken]:
            connection.execute(tables.feedback.delete().where(_marks.id.in_(newer)))
            connection.execute(tables.feedback.insert(), [rows[id] for id in newer])


def follow_documents(
    connection: sql.Connection,
    records: Mapping[str, Record],
    events: Sequence[Document],
    revision: int,
) -> None:
    """Within a commit: feedback goes with its document, and comes with its export or new name."""
    marks = list(_renamed_marks(connection, records, events))
    deleted = [id for id, record in records.items() if record.deleted]
    for page in pages(deleted):
        _delete(connection, _marks.doc_id.in_(page))
    now = datetime.now(UTC).timestamp()
    for document in events:
        record = records[document.id]
        for event in () if record.deleted else document.store_feedback:
            marks.append(Mark.of(event, record, now))
            if document.version != record.version:
                marks[-1].offset = None
    insert_marks(connection, marks, revision)


def _renamed_marks(
    connection: sql.Connection, records: Mapping[str, Record], events: Sequence[Document]
) -> Iterator[Mark]:
    """Copies, since the old id keeps its own until it is deleted."""
    successors = defaultdict(list)
    for event in events:
        if event.synced_from and event.synced_from.moved_from:
            successors[event.synced_from.moved_from].append(records[event.id])
    for page in pages(list(successors)):
        olds = records_in(connection, page)
        for row in connection.execute(sql.select(tables.feedback).where(_marks.doc_id.in_(page))):
            mark = msgspec.convert(row, Mark, from_attributes=True)
            old = olds[mark.doc_id]
            for new in successors[old.id]:
                if not new.deleted and new.state.file_digest == old.state.file_digest:
                    current = new.digest if mark.digest == old.digest else mark.digest
                    yield structs.replace(
                        mark, doc_id=new.id, digest=current, chunk_id=None, generation=0
                    )


def remove_source(store: Store, source: str) -> int:
    return _remove(store, _marks.source, lambda stored: stored == source)


def remove_principals(store: Store, principals: Sequence[str]) -> int:
    return _remove(store, _marks.principals, lambda stored: not set(stored).isdisjoint(principals))


def _remove(store: Store, column: sql.Column[Any], goes: Callable[[Any], bool]) -> int:
    rows = store.database.fetch(sql.select(_marks.id, column))
    if doomed := [id for id, value in rows if goes(value)]:
        with store.writing() as (connection, state):
            for page in pages(doomed):
                _delete(connection, _marks.id.in_(page))
            connection.execute(tables.head.update().values(removed_at=state.revision))
    return len(doomed)


def _delete(connection: sql.Connection, condition: sql.ColumnElement[bool]) -> None:
    """A question's vectors go with its last mark."""
    deleting = tables.feedback.delete().where(condition).returning(_marks.question_id)
    vectors = tables.questions
    is_unused = ~sql.exists().where(_marks.question_id == vectors.c.id)
    for page in pages(sorted(set(connection.scalars(deleting)))):
        connection.execute(vectors.delete().where(vectors.c.id.in_(page), is_unused))


def _any_mark(store: Store) -> sql.Select[*tuple[Any, ...]]:
    return sql.select(sql.select(_marks.id).exists())
