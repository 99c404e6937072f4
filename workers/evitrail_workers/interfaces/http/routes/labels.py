"""`POST /v1/labels`."""

from pathlib import Path

from msgspec import Struct

from evitrail_workers.interfaces.http import labels
from evitrail_workers.interfaces.http.messages import Name, QueryOrText, as_query
from evitrail_workers.interfaces.http.routing import Context, Route


class Mark(Struct, forbid_unknown_fields=True):
    doc_id: Name
    query: QueryOrText
    correct: bool = True


class Marked(Struct):
    expect: list[str]
    labels: int
    file: str


@Route(
    "POST", "/v1/labels", "operator", Marked, "Mark a document as correct for a question", body=Mark
)
def label(context: Context) -> Marked:
    stated: Mark = context.body
    query = context.caller.scoped(as_query(stated.query))
    home = context.backend.config.home
    file = Path(context.server.settings.labels or home / "labels.jsonl").absolute()
    expect, count = labels.mark(file, query, stated.doc_id, correct=stated.correct)
    return Marked(expect, count, str(file))
