"""`POST /v1/labels`. Each collection has a file of its own."""

import shlex
from typing import Annotated

from msgspec import Meta, Struct

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import NotFound
from evitrail_workers.config.labels_path import labels_path
from evitrail_workers.interfaces.http import label_file
from evitrail_workers.interfaces.http.messages import Name, QueryOrText, as_query
from evitrail_workers.interfaces.http.routing import Context, Route


class Mark(Struct, forbid_unknown_fields=True):
    query: QueryOrText
    doc_id: Annotated[Name, Meta(description="Without it, the label is only read.")] | None = None
    correct: bool = True


class Marked(Struct):
    # The documents that are now expected for the question, and the number of labelled questions.
    expect: list[str]
    labels: int
    file: str
    # It scores the file.
    command: str


@Route(
    "POST",
    "/v1/labels",
    "operator",
    Marked,
    "Mark a document as correct for a question",
    body=Mark,
    statuses={404: "There is no such collection."},
)
def label(context: Context) -> Marked:
    stated: Mark = context.body
    query = context.caller.scoped(as_query(stated.query))
    is_default = context.collection == DEFAULT_COLLECTION
    file = labels_path(context.backend.config, None if is_default else _collection_id(context))
    options = [] if is_default else ["--collection", context.collection]
    if stated.doc_id is None:
        expect, count = label_file.expected(file, query)
    else:
        expect, count = label_file.mark(file, query, stated.doc_id, correct=stated.correct)
    return Marked(expect, count, str(file), shlex.join(["evitrail", "eval", str(file), *options]))


def _collection_id(context: Context) -> str:
    store = context.backend.store
    if not store.collection:
        raise NotFound(f"there is no collection {context.collection!r}")
    return store.id
