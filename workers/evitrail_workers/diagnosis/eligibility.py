"""Losses that come before any ranking: the store, permissions and filters."""

from typing import Any

from evitrail.documents import UNSTATED, may_read
from evitrail.filters import conjuncts, parse_filter
from evitrail.queries import Query
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import FIRST_RETRIEVER, Trace
from evitrail_workers.diagnosis.wording import as_text, counted, listed
from evitrail_workers.store.filter_index import meets
from evitrail_workers.store.filter_keys import own_fields
from evitrail_workers.store.passages import Access
from evitrail_workers.store.records import Record

NO_SUCH_DOCUMENT = Loss("not_ingested", "ingest", "No document with this id is in the corpus.")
_TAGS_NAMED = 5


def ineligibility(target: Target, query: Query, trace: Trace) -> Loss | None:
    """Why the query could not have found the target, however it ranked."""
    record = target.record
    retriever = next(iter(trace.retrievers), FIRST_RETRIEVER)
    if record.deleted:
        deleted = Loss("deleted", "ingest", "The document was deleted.")
        return NO_SUCH_DOCUMENT if record.version == UNSTATED else deleted
    if record.state.hold:
        sentence = "Nobody may read it: a sync holds it back until its permissions are stated."
        return Loss("not_permitted", retriever, sentence)
    if not may_read(query.principals, record.acl or []):
        return Loss("not_permitted", retriever, _who_may_read(record.acl or [], query.principals))
    if condition := _failed_condition(record, query.filter):
        sentence = f"The query's filter rules it out: {_mismatch(record, condition)}."
        return Loss("filtered", retriever, sentence, condition=condition)
    for implied in trace.note("understanding", "implied_filters") or ():
        if condition := _failed_condition(record, implied):
            sentence = (
                "A filter rule matched the query's words and ruled it out: "
                f"{_mismatch(record, condition)}."
            )
            rules = "understanding.filter_rules"
            return Loss("filtered", "understanding", sentence, setting=rules, condition=condition)
    return _without_text(target)


def is_visible(record: Record, reader: Access) -> bool:
    return (
        not record.deleted
        and may_read(reader.principals, record.acl or [])
        and not _failed_condition(record, reader.filter)
    )


def _without_text(target: Target) -> Loss | None:
    if target.places == []:
        sentence = "The document is in the corpus, but its stored text doesn't hold this quote."
        return Loss("not_ingested", "ingest", sentence)
    if target.holders():
        return None
    if target.text.strip():
        return Loss("not_indexed", "ingest", "It is stored, but no chunk in the index holds it.")
    return Loss("not_indexed", "ingest", "It is stored, but it has no text to index.")


def _failed_condition(record: Record, filter: dict[str, Any] | None) -> dict[str, Any] | None:
    failed = (
        part for part in conjuncts(filter or {}) if not meets(parse_filter(part), record.id, record)
    )
    return next(failed, None)


def _mismatch(record: Record, condition: dict[str, Any]) -> str:
    [field] = condition
    values = record.metadata | own_fields(record.id, record)
    if field.startswith("$") or (field not in values and "." in field):
        return f"it fails the condition {as_text(condition)}"
    value = values.get(field)
    has = f"it has no {field}" if value is None else f"its {field} is {as_text([value])[1:-1]}"
    return f"the condition is {as_text(condition)}, and {has}"


def _who_may_read(acl: list[str], principals: list[str]) -> str:
    if not acl:
        return "Nobody may read it: its acl is empty."
    caller = f"is {_tags(principals, 'and')}" if principals else "gave no principal"
    return f"Only {_tags(acl, 'or')} may read it, and the caller {caller}."


def _tags(tags: list[str], joiner: str) -> str:
    if len(tags) > _TAGS_NAMED:
        tags = [*tags[:_TAGS_NAMED], counted(len(tags) - _TAGS_NAMED, "other")]
    return listed(tags, joiner)
