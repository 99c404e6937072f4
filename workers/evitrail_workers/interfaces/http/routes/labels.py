"""`POST /v1/labels`. Each collection has a file of its own."""

import shlex
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from evitrail.collection_names import DEFAULT_COLLECTION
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
    "POST", "/v1/labels", "operator", Marked, "Mark a document as correct for a question", body=Mark
)
def label(context: Context) -> Marked:
    stated: Mark = context.body
    query = context.caller.scoped(as_query(stated.query))
    home = context.backend.config.home
    file = Path(context.server.settings.labels or home / "labels.jsonl").absolute()
    options = []
    if context.collection != DEFAULT_COLLECTION:
        file = file.with_suffix(f".{context.collection}{file.suffix}")
        options = ["--collection", context.collection]
    if stated.doc_id is None:
        expect, count = label_file.expected(file, query)
    else:
        expect, count = label_file.mark(file, query, stated.doc_id, correct=stated.correct)
    return Marked(expect, count, str(file), shlex.join(["evitrail", "eval", str(file), *options]))
