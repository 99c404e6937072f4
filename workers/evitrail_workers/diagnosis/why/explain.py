"""Says which stage lost a document or a passage, and what brings it back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from evitrail.documents import UNSTATED
from evitrail.errors import InvalidInput
from evitrail.explanations import Explanation, Past
from evitrail.filters import conjuncts, narrowed
from evitrail.queries import Query, parse_query
from evitrail.topology import Topology
from evitrail.traces import TraceEntry
from evitrail_workers.diagnosis.changes import settings_of
from evitrail_workers.diagnosis.eligibility import NO_SUCH_DOCUMENT, is_visible
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import Trace
from evitrail_workers.diagnosis.verdicts import ranks
from evitrail_workers.diagnosis.why.explanation import steps
from evitrail_workers.diagnosis.why.fix_search import find_fix, remedy
from evitrail_workers.diagnosis.why.logged_requests import NOT_IN_THE_LOG, LoggedRequest, moment
from evitrail_workers.diagnosis.why.lookup import look_up, similar_ids
from evitrail_workers.diagnosis.why.reruns import Ask, Reruns
from evitrail_workers.diagnosis.why.root_cause import kept_copy, root_cause
from evitrail_workers.diagnosis.wording import assignments, counted, listed
from evitrail_workers.store.passages import Access
from evitrail_workers.store.store import Store

_OUT_OF_REACH = ("not_ingested", "deleted", "not_indexed", "not_permitted", "filtered")
_PLACES_SHOWN = 20
_ASKED = ("text", "history", "principals", "filter", "budget_tokens")


def explain(
    ask: Ask,
    store: Store,
    topology: Topology,
    name: str,
    query: Query,
    *,
    quote: str | None = None,
    past: Sequence[TraceEntry] | None = None,
    as_reader: bool = False,
    scope: dict[str, Any] | None = None,
) -> Explanation:
    """Explains the document or the chunk that `look_up` finds by `name`, or a quote of it.

    `query` is what runs now, and `past` is the trace of the request that it replays, if any.

    `as_reader` is for a caller who is no operator. A document that they may not read, or that is
    outside `scope`, then gets the answer for one that doesn't exist, and no other is named.
    """
    query = _within(scope, parse_query(query))
    settings_of(topology, query)
    logged = None if past is None else LoggedRequest(past)
    if quote is not None and not quote.strip():
        raise InvalidInput("the quote is blank")
    if as_reader and logged and not set(logged.query.principals) <= set(query.principals):
        raise InvalidInput(NOT_IN_THE_LOG)
    reader = Access(query.principals, scope) if as_reader else None
    doc_id, chunk_id = look_up(store, name, reader)
    target = Target.load(store, doc_id)
    if reader and not is_visible(target.record, reader):
        return Explanation(
            verdict="not_ingested",
            stage="ingest",
            sentence=NO_SUCH_DOCUMENT.sentence,
            suggestions=similar_ids(store, name, reader),
        )
    reruns = Reruns(ask, topology, query, _narrowed(target, chunk_id, quote))
    now = structs.replace(_explain_now(reruns, as_reader), quote=quote, chunk_id=chunk_id)
    if target.record.version == UNSTATED:
        now.suggestions = similar_ids(store, name)
    return _with_past(now, logged, reruns, store) if logged else now


def _narrowed(target: Target, chunk_id: str | None, quote: str | None) -> Target:
    if chunk_id and quote is not None:
        raise InvalidInput("ask about a chunk or about a quote, not both")
    if not chunk_id or target.record.deleted:
        return target if quote is None else target.quoting(quote)
    if chunk_id not in target.chunks:
        has = counted(len(target.chunks), "chunk")
        raise InvalidInput(f"there is no chunk {chunk_id!r}: its document has {has}, from #0")
    return target.at([target.chunks[chunk_id]])


def _within(scope: dict[str, Any] | None, query: Query) -> Query:
    stated = list(conjuncts(query.filter or {}))
    if all(condition in stated for condition in conjuncts(scope or {})):
        return query
    return structs.replace(query, filter=narrowed(scope, query.filter))


def _explain_now(reruns: Reruns, as_reader: bool) -> Explanation:
    loss = root_cause(reruns.loss({}), reruns)
    if not as_reader and (copy := kept_copy(loss, reruns)):
        loss = replace(loss, sentence=f"{loss.sentence} {copy}")
    is_searchable = loss.verdict not in _OUT_OF_REACH
    fix = find_fix(loss, reruns) if is_searchable or loss.setting else {}
    return structs.replace(
        _explanation(loss, reruns.target, reruns.query, reruns.trace({})),
        fix=assignments(fix),
        remedy=remedy(loss, fix, reruns),
        places=(reruns.target.places or [])[:_PLACES_SHOWN],
        revision=reruns.result({}).revision,
        recall=reruns.recall({}) if is_searchable and not loss.arrived else [],
    )


def _explanation(loss: Loss, target: Target, query: Query, trace: Trace) -> Explanation:
    without = trace.degraded
    return Explanation(
        verdict=loss.verdict,
        stage=loss.stage,
        ranks=ranks(target, trace),
        sentence=loss.sentence,
        rank=loss.rank,
        setting=loss.setting,
        limit=loss.limit,
        condition=loss.condition,
        rewrite=loss.rewrite,
        doc_id=target.record.id,
        title=target.record.title,
        query=query.text,
        steps=steps(target, trace),
        warnings=[f"This run was degraded: it did without {listed(without)}."] if without else [],
    )


def _with_past(
    now: Explanation, logged: LoggedRequest, reruns: Reruns, store: Store
) -> Explanation:
    past = _past(logged, reruns)
    if not logged.got_a_window:
        return structs.replace(now, past=past)
    target = reruns.target
    same_rankings = logged.trace.rankings == reruns.trace({}).rankings
    if same_rankings and not past.changes:
        return structs.replace(now, past=past, now=now)
    rechunked = past.corpus_changed and len(store.generations()) > 1
    is_coarse = rechunked or logged.has_new_text(target.record)
    if is_coarse and (whole := logged.whole(target)).chunks:
        target = whole
    loss = logged.judge(target, settings_of(reruns.topology, logged.query), reruns.trace({}))
    then = _explanation(loss, target, logged.query, logged.trace)
    if now.places and target.places is None:
        then.warnings.append(
            "Its chunks may have changed since, so this is about the whole document."
        )
    if loss.verdict != "found":
        then = structs.replace(then, fix=now.fix, remedy=now.remedy)
    asked = {name: getattr(now, name) for name in ("quote", "chunk_id", "places", "suggestions")}
    return structs.replace(then, **asked, past=past, now=now)


def _past(logged: LoggedRequest, reruns: Reruns) -> Past:
    outcome = logged.outcome
    replay = reruns.result({})
    past = Past(
        request=logged.last.request,
        at=moment(logged.last),
        status=outcome.status,
        error=outcome.error,
        corpus_changed=outcome.revision not in (None, replay.revision),
        settings_changed=outcome.settings not in (None, replay.settings),
    )
    if past.corpus_changed:
        own = "and so has" if logged.has_changed(reruns.target.record) else "but not"
        past.changes.append(
            f"The corpus has changed since (revision {outcome.revision} then, {replay.revision} "
            f"now), {own} this document."
        )
    if past.settings_changed:
        past.changes.append("The settings have changed since.")
    if asked := [f for f in _ASKED if getattr(logged.query, f) != getattr(reruns.query, f)]:
        past.changes.append(f"The replay differs from the request in its {listed(asked)}.")
    return past
